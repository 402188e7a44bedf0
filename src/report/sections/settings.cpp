#include <algorithm>
#include <set>

#include "tpu_run/config/keys.hpp"
#include "tpu_run/dossier/slice.hpp"
#include "tpu_run/report/sections.hpp"
#include "tpu_run/report/wording.hpp"

namespace tpu_run::report {
namespace {

constexpr std::size_t kMostRows = 400;

using Fields = std::map<std::string, std::string>;

std::string shown(const Json& value) {
  if (value.is_number_float()) return fmt::format("{}", value.get<double>());
  if (!value.is_array() || !std::ranges::all_of(value, &Json::is_string)) return json_text(value);
  return shell_join(value.get<Strings>());
}

Fields fields_of(const Json& object) {
  Fields fields;
  for (const auto& [key, value] : flatten_objects(object)) {
    if (!value.empty()) fields[key] = shown(value);
  }
  return fields;
}

Fields config_of(const Story& story) {
  auto fields = fields_of(story.config);
  for (auto& [name, text] : fields) {
    const auto* key = find_key(name);
    const auto seconds = parse_number(text);
    if (key != nullptr && key->type == Key::Type::duration && seconds) text = duration(*seconds);
  }
  return fields;
}

/// Without the rehearsal's settings, and those that every run leaves at their defaults.
Fields chosen_config_of(const Story& story, const Stories& all) {
  auto fields = config_of(story);
  std::erase_if(fields, [&](const auto& field) {
    const auto* key = find_key(field.first);
    const auto is_default = [&](const Story& one) {
      return member(one.config, field.first) == key->fallback;
    };
    return field.first.starts_with("check.") || field.first == "schema_version" ||
           (key != nullptr && !key->fallback.is_null() && std::ranges::all_of(all, is_default));
  });
  return fields;
}

Fields environment_of(const Story& story) {
  const auto& job = story.last_job();
  auto picked = Json::object();
  for (const auto* key : {"os", "cpu", "python", "git", "devices_held"})
    picked[key] = member(job.environment, key);
  picked["tpu-run"] = member(member(job.environment, "tpu_run"), "version");
  picked["devices"] = job.tally.device_count;
  if (job.run.platform != "cpu") picked["hardware"] = job.hardware();
  if (const auto slice = slice_in(job.environment)) picked["hosts"] = slice->hosts.size();
  for (const auto* name :
       {"jax", "libtpu", "flax", "torch", "torch-xla", "tensorflow", "keras", "transformers"})
    picked[name] = member(member(job.environment, "packages"), name);
  return fields_of(picked);
}

Fields packages_of(const Story& story) {
  return fields_of(member(story.last_job().environment, "packages"));
}

Fields variables_of(const Story& story) {
  return fields_of(member(story.last_job().environment, "variables"));
}

Html row(const std::string& key, const Stories& stories, const std::vector<Fields>& runs) {
  const auto value_in = [&](const Fields& run) { return run.contains(key) ? run.at(key) : "–"; };
  const auto first = value_in(runs.front());
  if (std::ranges::all_of(runs, [&](const Fields& run) { return value_in(run) == first; }))
    return html("<tr><th>{}</th><td>{}</td></tr>", key, first);
  Html values;
  for (std::size_t run = 0; run < runs.size(); ++run)
    values += html("<div>{} {}</div>", run_name(stories, run), value_in(runs[run]));
  return html(R"(<tr class="differs"><th>{}</th><td>{}</td></tr>)", key, values);
}

/// A value that all the runs share stands once.
Html table(const Stories& stories, const std::function<Fields(const Story&)>& read) {
  std::vector<Fields> runs;
  std::set<std::string> keys;
  for (const auto& story : stories) {
    for (const auto& [key, value] : runs.emplace_back(read(story))) keys.insert(key);
  }
  Html rows;
  std::size_t count = 0;
  for (const auto& key : keys) {
    if (++count <= kMostRows) rows += row(key, stories, runs);
  }
  if (count > kMostRows) rows += html("<tr><th>and {} more</th></tr>", count - kMostRows);
  return rows.empty() ? rows : html(R"(<table class="fields">{}</table>)", rows);
}

Html folded(std::string_view title, const Html& body) {
  return body.empty() ? body : html("<details><summary>{}</summary>{}</details>", title, body);
}

}  // namespace

Html settings_section(const Stories& stories) {
  const auto chosen = [&](const Story& story) { return chosen_config_of(story, stories); };
  return html(R"(<div class="pair">{}{}</div>)",
              section("config", "Config",
                      html("{}{}", table(stories, chosen),
                           folded("All settings", table(stories, config_of)))),
              section("environment", "Environment",
                      html("{}{}{}", table(stories, environment_of),
                           folded("All packages", table(stories, packages_of)),
                           folded("Variables", table(stories, variables_of)))));
}

}  // namespace tpu_run::report
