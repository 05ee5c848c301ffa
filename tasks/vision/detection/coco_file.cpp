// Reads annotations in COCO's JSON format.

#include <fmt/ranges.h>

#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "base/files.h"
#include "tasks/vision/detection/evaluation.h"

namespace canopy {
namespace {

using Json = nlohmann::json;

constexpr ByteCount kMostBytes = 1'000'000'000;

// Without the library's "[json.exception...] " in front.
std::string_view cause_of(const std::exception& failure) {
  const std::string_view text = failure.what();
  return text.starts_with("[json.") ? text.substr(text.find(' ') + 1) : text;
}

template <class Read>
void read_each(const Json& document, const char* list, const Read& read) {
  if (!document.contains(list) || !document[list].is_array()) {
    throw Error("not COCO annotations: there is no list '{}'", list);
  }
  std::size_t index = 0;
  try {
    for (; index < document[list].size(); ++index) read(document[list][index]);
  } catch (const std::exception& failure) {
    throw Error("{}[{}]: {}", list, index, cause_of(failure));
  }
}

// Numbers and texts both occur as ids.
const Json& id_of(const Json& entry, const char* key) {
  const Json& id = entry.at(key);
  if (!id.is_number() && !id.is_string()) throw Error("'{}' is neither a number nor a text", key);
  return id;
}

Truth read_object(const Json& entry, const std::map<Json, int>& classes) {
  const auto label = classes.find(id_of(entry, "category_id"));
  if (label == classes.end()) throw Error("there is no category {}", entry["category_id"].dump());
  const auto box = entry.at("bbox").get<std::vector<float>>();
  if (box.size() != 4 || box[2] < 0 || box[3] < 0) throw Error("'bbox' is not [x, y, width, height]");
  const auto crowd = entry.find("iscrowd");
  return {{box[0], box[1], box[2], box[3], label->second},
          crowd != entry.end() && !crowd->is_null() && crowd->get<int>() != 0};
}

DataSet read_document(const Json& document, const std::filesystem::path& folder,
                      const std::optional<std::string>& split) {
  DataSet data;
  std::map<Json, int> classes;
  read_each(document, "categories", [&](const Json& entry) {
    if (!classes.emplace(id_of(entry, "id"), data.classes.size()).second) throw Error("its id is used twice");
    data.classes.push_back(entry.at("name"));
  });

  std::map<Json, std::optional<AnnotatedImage>> images;  // nothing for one of another split
  std::set<std::string> splits;
  read_each(document, "images", [&](const Json& entry) {
    const auto [slot, fresh] = images.try_emplace(id_of(entry, "id"));
    if (!fresh) throw Error("its id is used twice");
    if (split && entry.contains("split")) splits.insert(entry["split"].get<std::string>());
    if (split && entry.value("split", "") != *split) return;
    slot->second = {folder / entry.at("file_name").get<std::string>(), entry.value("width", 0),
                    entry.value("height", 0)};
  });

  read_each(document, "annotations", [&](const Json& entry) {
    const auto image = images.find(id_of(entry, "image_id"));
    if (image == images.end()) throw Error("there is no image {}", entry["image_id"].dump());
    if (image->second) image->second->objects.push_back(read_object(entry, classes));
  });

  for (auto& [id, image] : images) {
    if (image) data.images.push_back(std::move(*image));
  }
  if (!data.images.empty()) return data;
  if (!split) throw Error("there is no image");
  if (splits.empty()) throw Error("no image has a 'split'");
  throw Error("no image is in the split '{}'; the splits are {}", *split, fmt::join(splits, ", "));
}

}  // namespace

Result<DataSet> read_coco(const std::filesystem::path& file,
                          const std::optional<std::filesystem::path>& images,
                          const std::optional<std::string>& split) {
  const auto text = read_file(file, kMostBytes);
  if (!text) return text.error();
  try {
    const std::filesystem::path usual = file.parent_path() / "images";
    return read_document(Json::parse(*text),
                         images.value_or(std::filesystem::is_directory(usual) ? usual : file.parent_path()),
                         split);
  } catch (const std::exception& failure) {
    return Error("{}: {}", file.string(), cause_of(failure));
  }
}

}  // namespace canopy
