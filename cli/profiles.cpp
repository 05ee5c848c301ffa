#include "predictors/profiles.h"

#include "base/json.h"
#include "base/printable.h"
#include "cli/client_arguments.h"
#include "cli/commands.h"
#include "cli/report_text.h"
#include "orchestrator/core/adoption.h"

namespace canopy::cli {
namespace {

struct Arguments : ClientArguments {
  std::string file;
};

std::string adoption_json(const Adoption& data) {
  return fmt::format(
      R"({{"class": {}, "model": {}, "power_mode": {}, "profiles": {}, "laws": {}, "uses": {}, "note": {}}})",
      json_name(data.pu_class), json_name(data.model), json_name(data.power_mode), data.profiles, data.laws,
      data.uses, json_name(data.note));
}

void print(const Arguments& arguments, std::string_view verb, const std::vector<Adoption>& entries) {
  if (arguments.json) {
    print_line(fmt::format(R"({{"pus": [{}]}})", comma_separated(entries, adoption_json)));
    return;
  }
  for (const Adoption& data : entries) {
    print_line(printable(fmt::format("{} '{}'{}: {} {} profiles, {} laws and {} uses{}", data.pu_class,
                                     data.model, data.power_mode.empty() ? "" : " in mode " + data.power_mode,
                                     verb, data.profiles, data.laws, data.uses,
                                     data.note.empty() ? "" : "; " + data.note)));
  }
}

int export_profiles(const Arguments& arguments) {
  const std::string text = arguments.connect().value().export_profiles().value();
  const Profiles profiles = Profiles::parse(text, arguments.file).value();
  replace_file(arguments.file, text).value();
  std::vector<Adoption> entries;
  entries.reserve(profiles.pus.size());
  for (const auto& pu : profiles.pus) entries.push_back(contents_of(*pu));
  print(arguments, "wrote", entries);
  return kAllWell;
}

int import_profiles(const Arguments& arguments) {
  std::string text = read_file(arguments.file, Profiles::kLargestFile).value();
  // Here an error can name the file.
  Profiles::parse(text, arguments.file).value();
  print(arguments, "took", arguments.connect().value().import_profiles(std::move(text)).value());
  return kAllWell;
}

Command subcommand(std::string name, std::string help, int (*run)(const Arguments&)) {
  const auto arguments = std::make_shared<Arguments>();
  return {std::move(name), std::move(help),
          arguments->with({{"FILE", &arguments->file, "A file of profiles", true}}),
          [arguments, run] { return run(*arguments); }};
}

}  // namespace

Command profiles_command() {
  Command command{"profiles", "Share a node's profiles and calibration with like devices"};
  command.subcommands.push_back(subcommand("export", "Write a node's profiles to a file", export_profiles));
  command.subcommands.push_back(
      subcommand("import", "Give a node what a file has on PUs like its own", import_profiles));
  return command;
}

}  // namespace canopy::cli
