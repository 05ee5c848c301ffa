#include "base/files.h"
#include "base/printable.h"
#include "base/units.h"
#include "base/yaml.h"
#include "tests/support/support.h"

namespace canopy {
namespace {

using namespace std::chrono_literals;
using test::error_of;
using testing::HasSubstr;

TEST(Units, ParsesWhatPeopleType) {
  EXPECT_EQ(*parse_duration("100ms"), 100ms);
  EXPECT_EQ(*parse_duration("1.5 s"), 1500ms);
  EXPECT_EQ(*parse_duration("0"), 0ms);
  EXPECT_EQ(*parse_size("40kB"), 40'000U);
  EXPECT_EQ(*parse_size("2MiB"), 2U << 20);
  EXPECT_EQ(*parse_bandwidth("100Mbit/s"), 12.5e6);
  EXPECT_EQ(*parse_frequency("12.5 fps"), 12.5);
}

TEST(Units, RefusesWhatIsAmbiguous) {
  EXPECT_THAT(error_of(parse_duration("100")), HasSubstr("needs a unit"));
  EXPECT_THAT(error_of(parse_duration("1,5s")), HasSubstr("with a point"));
  EXPECT_THAT(error_of(parse_duration("-1s")), HasSubstr("negative"));
  EXPECT_THAT(error_of(parse_duration("1e30s")), HasSubstr("above the limit"));
  EXPECT_THAT(error_of(parse_size("1Mb")), HasSubstr("unknown unit 'Mb'"));
}

TEST(Units, FormatsThreeDigits) {
  EXPECT_EQ(format_duration(1234567ns), "1.23ms");
  EXPECT_EQ(format_duration(999'999ns), "1ms");
  EXPECT_EQ(format_duration(3600s), "3600s");
  EXPECT_EQ(format_size(40'000), "40kB");
}

TEST(Yaml, ErrorsNameThePlace) {
  const Yaml document = Yaml::parse("a: 1\ndedline: 5 parsecs\n", "g.yaml").value();
  EXPECT_EQ(error_of(attempt([&] { document.allow_keys({"a", "deadline"}); })),
            "g.yaml:2:1: unknown key 'dedline'; did you mean 'deadline'?");
  EXPECT_THAT(error_of(attempt([&] { document.at("dedline").duration(); })),
              HasSubstr("g.yaml:2:10: '5 parsecs'"));
  EXPECT_THAT(error_of(Yaml::parse("a: 1\na: 2\n", "g.yaml")), HasSubstr("g.yaml:2:1: duplicate key 'a'"));
  EXPECT_THAT(error_of(Yaml::parse("a: [1\n", "g.yaml")), HasSubstr("not valid YAML"));
  EXPECT_THAT(error_of(Yaml::parse("a: 1\n---\na: 2\n", "g.yaml")), HasSubstr("second document"));
}

TEST(Yaml, ReadsJsonFilesWithPlaces) {
  const Yaml document =
      Yaml::parse("{\"a\": [1, 2.50],\r\n  \"b\": \"\\ud83d\\ude00\", \"c\": null}", "g.json").value();
  EXPECT_EQ(document.at("a").json(), "[1,2.50]");
  EXPECT_EQ(document.at("a").items()[1].place(), "g.json:1:11");
  EXPECT_EQ(document.at("b").place(), "g.json:2:8");
  EXPECT_EQ(document.at("b").text(), "\U0001F600");
  EXPECT_FALSE(document.find("c"));
  EXPECT_THAT(error_of(Yaml::parse("{\"a\": 1,\n}", "g.json")),
              HasSubstr("g.json:2:1: not valid JSON: syntax error"));
  EXPECT_THAT(error_of(Yaml::parse(std::string(100'000, '['), "g.json")),
              HasSubstr("nested more than 64 deep"));
}

TEST(Yaml, ResolvesMergeKeys) {
  const Yaml document = Yaml::parse("x: &x {a: 1, b: 2}\ny: {<<: *x, b: 03}\n", "g.yaml").value();
  EXPECT_EQ(document.at("y").json(), R"({"b":"03","a":1})");
}

TEST(Yaml, WritesAsLiteralsOnlyWhatJsonSpellsTheSameWay) {
  const std::string json =
      Yaml::parse("{a: -3, b: '3', c: [1e3, 0.50, true, 007, .5, 1., -, 1e, no, ~, !!str 4]}", "g.yaml")
          ->json();
  EXPECT_EQ(json, R"({"a":-3,"b":"3","c":[1e3,0.50,true,"007",".5","1.","-","1e","no",null,"4"]})");
  EXPECT_EQ(Yaml::parse(json, "params")->json(), json);
  EXPECT_EQ(Yaml::parse(json, "g.json")->at("b").json(), R"("3")");
}

TEST(Yaml, RefusesRunawayAliases) {
  std::string text = "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n";
  for (int i = 1; i < 10; ++i) {
    text += fmt::format("a{0}: &a{0} [*a{1}, *a{1}, *a{1}, *a{1}, *a{1}, *a{1}, *a{1}, *a{1}]\n", i, i - 1);
  }
  EXPECT_THAT(error_of(Yaml::parse(text, "g.yaml")), HasSubstr("values"));
  EXPECT_THAT(error_of(Yaml::parse("a: &a [*a]\n", "g.yaml")), HasSubstr("alias of itself"));
}

TEST(Yaml, RefusesALongTextThatAliasesRepeat) {
  std::string text = "a0: &a0 " + std::string(100'000, 'x') + "\n";
  for (int i = 1; i < 10; ++i) text += fmt::format("a{0}: &a{0} [*a{1}, *a{1}, *a{1}, *a{1}]\n", i, i - 1);
  EXPECT_THAT(error_of(Yaml::parse(text, "g.yaml")), HasSubstr("values"));
}

TEST(Yaml, ReadsEverySortOfLineEndingAlike) {
  for (const std::string end : {"\n", "\r\n", "\r"}) {
    const Yaml document =
        Yaml::parse(fmt::format("# note{0}a: |{0}  x{0}  y{0}b:{0}  - 1 # one{0}  - 2{0}", end), "g.yaml")
            .value();
    EXPECT_EQ(document.json(), R"({"a":"x\ny\n","b":[1,2]})");
    EXPECT_EQ(document.at("b").items()[1].place(), "g.yaml:7:5");
    EXPECT_EQ(Yaml::parse(fmt::format("[{0}{0} 1]", end), "g.json")->items()[0].place(), "g.json:3:2");
  }
}

TEST(Yaml, RefusesAListPastTheLimitWithoutParsingIt) {
  const auto repeated = [](std::string_view item, std::size_t count) {
    std::string text;
    for (; count > 0; --count) text += item;
    return text;
  };
  // A parser would have stopped at the duplicate key.
  const std::string block = "a: {x: 1, x: 2}\ntasks:\n" + repeated("- b:\n  - c\n# -\n", 1'000'000);
  EXPECT_THAT(error_of(Yaml::parse(block + "more:\n- d", "g.yaml")), HasSubstr("duplicate key"));
  EXPECT_EQ(error_of(Yaml::parse(block + "- d", "g.yaml")),
            "g.yaml:3000003:1: 'tasks' has more than 1000000 items, which is the limit");
  const std::string json = R"({"a": {"x": 1, "x": 2}, "tasks": [)" + repeated(R"(["\"],",0],)", 999'999);
  EXPECT_THAT(error_of(Yaml::parse(json + "0]}", "g.json")), HasSubstr("duplicate key"));
  EXPECT_THAT(error_of(Yaml::parse(json + "0,0]}", "g.json")),
              HasSubstr("'tasks' has more than 1000000 items"));
}

TEST(Yaml, AnErrorInABinaryFileIsStillText) {
  for (const auto& [content, name] :
       {std::pair{"a: \"\\\xff\"", "card.yaml"}, {"{\"a\": \xff}", "card.json"}}) {
    const std::string error = error_of(Yaml::parse(content, name));
    EXPECT_THAT(error, HasSubstr("\uFFFD"));
    EXPECT_EQ(error.find('\xff'), std::string::npos);
  }
}

TEST(Printable, ReplacesControlCharactersAndWhatIsNotUtf8) {
  EXPECT_EQ(printable("caméra \"1\"\\\u00a0"), "caméra \"1\"\\\u00a0");
  EXPECT_EQ(printable("a\n\x1b\u009b"), "a\uFFFD\uFFFD\uFFFD");
  EXPECT_EQ(printable("\x9b cut \xc3"), "\uFFFD cut \uFFFD");
}

TEST(Files, ReadsBackWhatWasReplaced) {
  const test::TempFolder folder;
  folder.write("file", "old");
  const auto path = folder.write("file", "newer");
  EXPECT_EQ(*read_file(path, 5), "newer");
  EXPECT_THAT(error_of(read_file(path, 4)), HasSubstr("limit of 4B"));
  EXPECT_THAT(error_of(read_file(folder.path() / "absent", 4)), HasSubstr("No such file"));
}

}  // namespace
}  // namespace canopy
