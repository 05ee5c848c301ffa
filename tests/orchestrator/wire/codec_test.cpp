#include "orchestrator/wire/codec.h"

#include <sys/mman.h>

#include <random>

#include "orchestrator/wire/bundle.h"
#include "orchestrator/wire/graph_cache.h"
#include "orchestrator/wire/kept_inputs.h"
#include "tests/orchestrator/wire/samples.h"
#include "tests/support/support.h"

namespace canopy::wire {
namespace {

using namespace std::chrono_literals;
using test::error_of;
using test::for_each_member;
using test::full_samples;
using test::IsList;
using test::IsOptional;
using test::one_of_each;
using testing::HasSubstr;

template <class T>
std::string show(const T& member) {
  std::string text;
  if constexpr (std::is_enum_v<T>) {
    text = std::to_string(static_cast<int>(member));
  } else if constexpr (std::is_same_v<T, Duration>) {
    text = show(member.count());
  } else if constexpr (std::is_same_v<T, Instant>) {
    text = show(member.time_since_epoch());
  } else if constexpr (std::is_same_v<T, Value>) {
    text = std::string(member.text()) + show(member.layout()) + show(member.known_digest());
  } else if constexpr (IsOptional<T> || test::IsShared<T>) {
    text = member ? show(*member) : "none";
  } else if constexpr (IsList<T>) {
    for (const auto& item : member) text += show(item);
  } else if constexpr (HasTable<T>) {
    for_each_member(member, [&](const auto& inner) { text += show(inner); });
  } else {
    text = fmt::format("{}", member);
  }
  return "(" + text + ")";
}

std::string show(const Envelope& envelope) {
  return show(envelope.message.index()) +
         std::visit([](const auto& message) { return show(message); }, envelope.message) +
         show(envelope.sender) + show(envelope.route) + show(envelope.trace);
}

std::vector<std::byte> head_of(const Envelope& envelope) {
  Encoder encoder;
  const std::span<const std::byte> head = encoder.encode(envelope)->head;
  return {head.begin(), head.end()};
}

std::shared_ptr<const Graph> graph_with_inputs(std::size_t count) {
  return std::make_shared<const Graph>(Graph{.inputs = std::vector<GraphInput>(count)});
}

// Decodes what `build` makes by hand, as a faulty peer might.
template <class Build>
std::string fault_in(Build build) {
  flatbuffers::FlatBufferBuilder builder;
  const auto finish = [&]<class Table>(flatbuffers::Offset<Table> message) {
    fb::FinishEnvelopeBuffer(
        builder, fb::CreateEnvelope(builder, fb::MessageTraits<Table>::enum_value, message.Union()));
  };
  finish(build(builder));
  return error_of(decode({std::as_bytes(std::span(builder.GetBufferPointer(), builder.GetSize()))}));
}

TEST(Codec, EveryMessageSurvivesAtEveryAlignment) {
  for (const Envelope& sample : full_samples()) {
    const std::vector<std::byte> head = head_of(sample);
    for (std::size_t offset = 0; offset < 8; ++offset) {
      std::vector<std::byte> shifted(offset);
      shifted.insert(shifted.end(), head.begin(), head.end());
      EXPECT_EQ(show(decode({std::span(shifted).subspan(offset)}).value()), show(sample));
    }
  }
}

TEST(Codec, DefaultsAndEmptyOptionalsSurvive) {
  Encoder encoder;
  std::vector<Envelope> samples = one_of_each(std::type_identity<Message>());
  samples.push_back({Offer{.slack_share = 0, .to_beat = Duration::zero(), .directed = Route{}}});
  samples.push_back({ExplainReply{.explanation = {.outcome = Outcome::ok}}});
  samples.push_back({Answer{.placement = Placement{}}});
  for (Envelope& sample : samples) {
    if (auto* offer = std::get_if<Offer>(&sample.message)) offer->graph = graph_with_inputs(0);
    if (auto* submit = std::get_if<Submit>(&sample.message)) submit->graph = graph_with_inputs(0);
    EXPECT_EQ(show(decode(encoder.encode(sample).value()).value()), show(sample));
  }
}

TEST(Codec, TruncatedBuffersAreRefusedUnlessOnlyPaddingWasCut) {
  for (const Envelope& sample : full_samples()) {
    const std::vector<std::byte> head = head_of(sample);
    for (auto end = head.begin(); end != head.end(); ++end) {
      const Result<Envelope> decoded = decode({std::vector(head.begin(), end)});
      EXPECT_TRUE(!decoded || show(*decoded) == show(sample));
    }
  }
}

TEST(Codec, WhatSurvivesMutationIsStillAValidMessage) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat
  Encoder encoder;
  int refused = 0;
  for (const Envelope& sample : full_samples()) {
    const std::vector<std::byte> head = head_of(sample);
    for (int trial = 0; trial < 1000; ++trial) {
      std::vector<std::byte> mutant = head;
      for (int change = 0; change <= trial % 3; ++change)
        mutant[random() % mutant.size()] = std::byte(random());
      const Result<Envelope> decoded = decode({mutant});
      refused += decoded ? 0 : 1;
      if (decoded) {
        ASSERT_EQ(error_of(encoder.encode(*decoded)), "(no error)");
      }
    }
  }
  EXPECT_GT(refused, 10'000);
}

TEST(Codec, AnotherVersionIsNamed) {
  std::vector<std::byte> head = head_of({Hello{}});
  head[7] = std::byte('9');
  EXPECT_THAT(error_of(decode({head})), HasSubstr("version 9 of the protocol"));
}

TEST(Codec, ValuesOutOfRangeAreRefusedOnReceipt) {
  using Builder = flatbuffers::FlatBufferBuilder;
  EXPECT_THAT(fault_in([](Builder& b) { return fb::CreateDone(b, 0, static_cast<fb::Outcome>(5)); }),
              HasSubstr("enumeration"));
  EXPECT_THAT(fault_in([](Builder& b) { return fb::CreateWelcome(b, 0, INT64_MIN); }),
              HasSubstr("time is out of range"));
  EXPECT_THAT(fault_in([](Builder& b) { return fb::CreateSubmit(b); }), HasSubstr("no graph"));
  EXPECT_THAT(fault_in([](Builder& b) { return fb::CreateOffer(b); }), HasSubstr("no graph"));
  EXPECT_THAT(
      fault_in([](Builder& b) { return fb::CreateWant(b, b.CreateVector(std::vector<std::uint8_t>(31))); }),
      HasSubstr("digest"));
  EXPECT_THAT(fault_in([](Builder& b) {
                return fb::CreateDeliver(b, 0, 0, 0, b.CreateVector(Route(kLongestRoute + 1)));
              }),
              HasSubstr("route"));
  for (const double bandwidth : {0.0, -1.0, std::nan(""), HUGE_VAL}) {
    EXPECT_THAT(fault_in([&](Builder& b) {
                  return fb::CreateHeartbeat(b, 0, 0, 0, 0, fb::CreateLinkSpec(b, bandwidth));
                }),
                HasSubstr("bandwidth"));
  }
  const auto chunk = [](Builder& b, flatbuffers::Offset<fb::Value> piece, std::uint64_t offset) {
    return fb::CreateChunk(b, 0, fb::ChunkFor::cache, 0, 0, 0, 0, 8, offset, piece);
  };
  EXPECT_THAT(fault_in([&](Builder& b) { return chunk(b, 0, ~0ULL); }), HasSubstr("outside its value"));
  EXPECT_THAT(fault_in([&](Builder& b) { return chunk(b, fb::CreateValue(b, 0, 1), 0); }),
              HasSubstr("missing"));
  EXPECT_THAT(fault_in([&](Builder& b) {
                return chunk(b, fb::CreateValue(b, 0, 0, fb::CreateLayout(b, fb::ElementType::f32)), 0);
              }),
              HasSubstr("shape"));
}

TEST(Codec, ASmallMessageCannotUnfoldIntoAHugeOne) {
  const auto repeating = [](flatbuffers::FlatBufferBuilder& b) {
    const std::vector lineage(100, b.CreateString(std::string(10'000, 'x')));
    return fb::CreateHeartbeat(b, 0, 0, 0, 0, 0, b.CreateVector(lineage));
  };
  EXPECT_THAT(fault_in(repeating), HasSubstr("repeats"));
}

TEST(Codec, RunsOfOneSmallGraphShareItUntilItIsForgotten) {
  GraphCache graphs;
  std::uint64_t tag = 0;
  const auto received = [&](const Graph& graph) {
    const Submit sent{++tag, std::make_shared<const Graph>(graph)};
    return std::get<Submit>(decode({head_of({sent})}, &graphs)->message).graph;
  };
  const auto first = received({.deadline = 1s});
  EXPECT_EQ(received({.deadline = 2s})->deadline, 2s);
  EXPECT_EQ(received({.deadline = 1s}), first);
  for (int other = 0; other < 100; ++other) received({.deadline = other * 1ms});
  EXPECT_NE(received({.deadline = 1s}), first);
  const Graph large{.tasks = std::vector<Task>(1000, {"task", "noop"})};
  EXPECT_NE(received(large), received(large));
}

TEST(KeptInputs, TheNodeHasWhatTheClientLeavesOutWhileItsAllowanceGrowsAndEveryInputArrivesWhole) {
  std::vector<Value> values = {Value().with_digest(), Value("small").with_digest()};
  for (char letter = 'a'; letter < 'm'; ++letter) {
    const Value large = Value(std::string(10'000, letter)).with_digest();
    values.insert(values.end(),
                  {large, large.with_layout({ElementType::f32, {2500}}), large.slice(0, 9000).with_digest()});
  }
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat
  KeptInputs client;
  KeptInputs node;
  int left_out = 0;
  for (int run = 0; run < 500; ++run) {
    // The client hears of each later.
    if (run % 50 == 0) node.allow(node.allowance() * 2 + 4000);
    if (run % 50 == 20) client.allow(node.allowance());
    const std::vector given = {values[random() % values.size()], values[random() % values.size()]};
    std::vector<Value> inputs = given;
    client.leave_out(inputs);
    if (inputs[0].size() < given[0].size()) {
      ++left_out;
      std::vector<Value> to_a_stranger = inputs;
      EXPECT_THAT(error_of(KeptInputs().put_back(to_a_stranger)), HasSubstr("has not kept"));
    }
    ASSERT_TRUE(node.put_back(inputs));
    ASSERT_TRUE(show(inputs) == show(given));
  }
  EXPECT_GT(left_out, 50);
  EXPECT_LT(left_out, 400);
}

TEST(Bundles, OnlyABurstIsHeldAndOnlyBriefly) {
  const std::vector<std::byte> head = head_of({Cancel{1}});
  Bundler bundler;
  Instant time = now();
  for (int lone = 0; lone < 100; ++lone) ASSERT_FALSE(bundler.hold({head}, 1'000'000, time += 100us));
  int sent_at_once = 0;
  while (!bundler.hold({head}, 1'000'000, time += 1us)) ASSERT_LT(++sent_at_once, 20);
  EXPECT_GT(sent_at_once, 3);
  EXPECT_EQ(bundler.due(), time + Bundler::kLongestHold);

  const Value attachment("large");
  EXPECT_FALSE(bundler.hold({head, {&attachment, 1}}, 1, time));
  EXPECT_TRUE(bundler.hold({head}, 0, time));
  EXPECT_EQ(bundler.due(), time) << "the last of a burst does not wait";
  EXPECT_EQ(split_bundle(bundler.take()->head).size(), 2);
  EXPECT_FALSE(bundler.take());
  EXPECT_FALSE(bundler.hold({head}, 0, time));
  EXPECT_EQ(bundler.due(), kNever);
}

TEST(Bundles, AFullOneSplitsIntoItsMessagesAndADamagedOneStaysWithinItsBytes) {
  Bundler bundler;
  const Instant time = now();
  const auto hold = [&](std::size_t tag) {
    return bundler.hold({head_of({RequestError{tag, std::string(tag % 9, 'x')}})}, 1, time);
  };
  while (!hold(0)) {
  }
  std::size_t count = 1;
  while (hold(count)) ++count;
  const std::span<const std::byte> bundle = bundler.take()->head;
  const auto heads = split_bundle(bundle);
  ASSERT_EQ(heads.size(), count);
  for (std::size_t i = 0; i < count; ++i)
    EXPECT_EQ(std::get<RequestError>(decode({heads[i]})->message).tag, i);

  for (std::size_t place = 0; place < 256; ++place) {
    EXPECT_LT(split_bundle(std::vector(bundle.begin(), bundle.end() - 1 - std::ptrdiff_t(place))).size(),
              count);
    std::vector<std::byte> damaged(bundle.begin(), bundle.end());
    damaged[place] = std::byte(0xFF);
    for (const auto head : split_bundle(damaged))
      EXPECT_LE(head.data() + head.size(), damaged.data() + damaged.size());
  }
  EXPECT_FALSE(decode({bundle})) << "so a bundle cannot hold another";
}

TEST(Codec, TimesSaturateAtTheSender) {
  const auto decoded = decode({head_of({Heartbeat{.sent = Instant::max(), .lag = Duration::min()}})});
  EXPECT_EQ(std::get<Heartbeat>(decoded->message).sent, Instant(kForever));
  EXPECT_EQ(std::get<Heartbeat>(decoded->message).lag, -kForever);
}

TEST(Codec, LargeValuesAreSharedAndBoundInputsStayBehind) {
  const Value large = Value(std::string(40'000, 'x'), {ElementType::f32, {100, 100}}).with_digest();
  const auto graph =
      std::make_shared<const Graph>(Graph{.inputs = {{"model", Value(std::string(5000, 'y')), true}}});
  Encoder encoder;
  const Encoded encoded = encoder.encode({Submit{1, graph, {large}}}).value();
  EXPECT_LT(encoded.head.size(), 500);
  const auto submit = std::get<Submit>(decode(encoded)->message);
  EXPECT_EQ(submit.inputs.at(0).bytes().data(), large.bytes().data());
  EXPECT_EQ(show(submit.inputs[0]), show(large));
  EXPECT_FALSE(submit.graph->inputs.at(0).value);

  const Value misaligned = Value(std::string(40'001, 'x')).slice(1, 40'000);
  const Value tensor = std::get<Submit>(decode({encoded.head, {&misaligned, 1}})->message).inputs.at(0);
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(tensor.bytes().data()) % 8, 0);
  EXPECT_EQ(show(tensor), show(large));
}

TEST(Codec, TheLargestGraphVerifiesAndALargerOneNamesTheLimit) {
  const auto graph = std::make_shared<Graph>();
  graph->tasks.reserve(kMostTasks + 1);
  graph->tasks.resize(kMostTasks, {.id = "task", .kind = "noop", .after = {{}}});
  Encoder encoder;
  EXPECT_EQ(std::get<Submit>(decode(encoder.encode({Submit{1, graph}}).value())->message).graph->tasks.size(),
            kMostTasks);
  graph->tasks.emplace_back();
  EXPECT_THAT(error_of(encoder.encode({Submit{1, graph}})), HasSubstr("the limit is 1000000"));
}

TEST(Codec, AnOversizedMessageFailsAndTheEncoderLives) {
  // Pages that are never touched take no memory.
  void* pages = mmap(nullptr, kLargestValue, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(pages, MAP_FAILED);
  const Value huge(nullptr, {static_cast<const std::byte*>(pages), kLargestValue});
  Encoder encoder;
  EXPECT_THAT(error_of(encoder.encode({Submit{1, graph_with_inputs(3), {huge, huge, huge}}})),
              HasSubstr("limit of 2GiB"));
  EXPECT_EQ(std::get<Cancel>(decode(encoder.encode({Cancel{7}}).value())->message).tag, 7);
  munmap(pages, kLargestValue);
}

}  // namespace
}  // namespace canopy::wire
