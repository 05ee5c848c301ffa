#include "tasks/wfformat.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "base/json.h"

namespace canopy {
namespace {

// A task as any version of the format describes it.
struct Job {
  GraphDraft::Entry entry;
  std::vector<std::string> reads;
  std::vector<std::pair<std::string, ByteCount>> writes;
};

std::vector<Yaml> list_at(const Yaml& map, std::string_view key) {
  const auto list = map.find(key);
  return list ? list->items() : std::vector<Yaml>();
}

ByteCount read_bytes(const Yaml& value) {
  const double bytes = value.number();
  if (bytes < 0 || bytes > 1e15) value.fail("a file's size must be from 0 to 1000TB");
  return static_cast<ByteCount>(bytes);
}

std::optional<Duration> read_runtime(const Yaml& task) {
  auto value = task.find("runtimeInSeconds");
  if (!value) value = task.find("runtime");
  if (!value) return std::nullopt;
  const double seconds = value->number();
  if (seconds < 0 || seconds > 365 * 86400.0) value->fail("a runtime must be from 0 to 365 days");
  return from_seconds(seconds);
}

Job start_job(const Yaml& task, std::string_view id_key) {
  Job job;
  job.entry.task.id = task.at(id_key).text();
  job.entry.task.kind = "spin";
  job.entry.place = task;
  job.entry.prepared = true;
  for (const Yaml& parent : list_at(task, "parents")) job.entry.after.push_back({parent.text(), parent, 0});
  return job;
}

// Up to version 1.4, a task holds its own runtime and files.
std::vector<Job> read_inline_jobs(const Yaml& workflow) {
  std::vector<Job> jobs;
  for (const Yaml& task : workflow.at(workflow.find("jobs") ? "jobs" : "tasks").items()) {
    Job& job = jobs.emplace_back(start_job(task, "name"));
    job.entry.task.time = read_runtime(task);
    for (const Yaml& file : list_at(task, "files")) {
      std::string name = file.at("name").text();
      if (file.at("link").text() == "input") {
        job.reads.push_back(std::move(name));
      } else {
        job.writes.emplace_back(std::move(name),
                                read_bytes(file.at(file.find("size") ? "size" : "sizeInBytes")));
      }
    }
  }
  return jobs;
}

// Version 1.5 lists tasks, files and runtimes apart.
std::vector<Job> read_specified_jobs(const Yaml& workflow) {
  const Yaml specification = workflow.at("specification");
  std::unordered_map<std::string, ByteCount> sizes;
  for (const Yaml& file : list_at(specification, "files")) {
    sizes[file.at("id").text()] = read_bytes(file.at("sizeInBytes"));
  }
  std::unordered_map<std::string, std::optional<Duration>> runtimes;
  if (const auto execution = workflow.find("execution")) {
    for (const Yaml& task : list_at(*execution, "tasks")) runtimes[task.at("id").text()] = read_runtime(task);
  }

  std::vector<Job> jobs;
  for (const Yaml& task : specification.at("tasks").items()) {
    Job& job = jobs.emplace_back(start_job(task, "id"));
    job.entry.task.time = runtimes[job.entry.task.id];
    for (const Yaml& file : list_at(task, "inputFiles")) job.reads.push_back(file.text());
    for (const Yaml& file : list_at(task, "outputFiles"))
      job.writes.emplace_back(file.text(), sizes[file.text()]);
  }
  return jobs;
}

// Gives each edge its size, and drops a parent that is listed again.
void weigh_edges(std::vector<Job>& jobs) {
  using Writer = std::pair<std::string_view, ByteCount>;
  std::unordered_map<std::string_view, std::vector<Writer>> writers;
  for (const Job& job : jobs) {
    for (const auto& [file, size] : job.writes) writers[file].emplace_back(job.entry.task.id, size);
  }
  for (Job& job : jobs) {
    std::map<std::string, std::size_t, std::less<>> edge_from;
    std::vector<GraphDraft::Reference> edges;
    for (GraphDraft::Reference& parent : job.entry.after) {
      if (edge_from.try_emplace(parent.name, edges.size()).second) edges.push_back(std::move(parent));
    }
    std::ranges::sort(job.reads);
    job.reads.erase(std::unique(job.reads.begin(), job.reads.end()), job.reads.end());
    for (const std::string& file : job.reads) {
      for (const auto& [writer, size] : writers[file]) {
        if (const auto edge = edge_from.find(writer); edge != edge_from.end())
          *edges[edge->second].size += size;
      }
    }
    job.entry.after = std::move(edges);
  }
}

}  // namespace

void read_workflow(const Yaml& document, GraphDraft& draft) {
  if (const auto version = document.find("schemaVersion")) {
    if (const double number = version->number(); number < 1 || number > 1.5) {
      version->fail(fmt::format("WfFormat {} is not supported; versions 1.0 to 1.5 are", version->text()));
    }
  }
  const Yaml workflow = document.at("workflow");
  std::vector<Job> jobs =
      workflow.find("specification") ? read_specified_jobs(workflow) : read_inline_jobs(workflow);
  weigh_edges(jobs);
  for (Job& job : jobs) {
    const Task& task = job.entry.task;
    if (!task.time)
      job.entry.place->fail(fmt::format("the workflow records no runtime for task {}", json_string(task.id)));
    draft.add_task(std::move(job.entry));
  }
}

}  // namespace canopy
