#include "tpu_run/dossier/elsewhere.hpp"
#include "tpu_run/dossier/slice.hpp"
#include "tpu_run/report/sections.hpp"

namespace tpu_run::report {
namespace {

/// A path that starts with a dash must not read as a flag.
std::string quoted_root(const Story& story) {
  const auto path = shown_path(story).string();
  return shell_quote(path.starts_with('-') ? "./" + path : path);
}

Html verifying(const Story& story) {
  Strings proven;
  for (const auto& name : claim_names()) {
    if (name != "integrity" && story.is_proven(name)) proven.push_back(name);
  }
  return html("tpu-run verify {0}{1}\n(cd {0} &amp;&amp; sha256sum -c --quiet{2} SHA256SUMS)\n",
              quoted_root(story), proven.empty() ? "" : " --require " + join(proven, ","),
              stored_elsewhere(story.root).empty() ? "" : " --ignore-missing");
}

/// The config does not say where its job ran.
std::string launching(const Story& story) {
  if (story.rental)
    return "cloud run --set cloud.project=YOUR_PROJECT --set cloud.bucket=none "
           "--set cloud.spot=false";
  const auto slice = slice_in(story.last_job().environment).value_or(Slice{});
  if (slice.rehearsed) return fmt::format("launch --hosts {}", slice.hosts.size());
  std::string command = "launch";
  for (std::size_t host = 0; host < slice.hosts.size(); ++host)
    command += fmt::format(" --ssh HOST_{}", host);
  return command;
}

Html replaying(const Story& story) {
  const auto root = quoted_root(story);
  const auto folder = "replay-" + story.verification.id.substr(0, 6);
  auto lines = fs::is_directory(story.root / kSourceFolder)
                   ? html("cp -r {}/source {}\n", root, folder)
                   : html("mkdir {}\n", folder);
  lines += html("cp {}/config.json {}/tpu-run.json\n", root, folder);
  lines += html("(cd {} &amp;&amp; tpu-run {} --run-dir run)\n", folder, launching(story));
  if (story.is_proven("checkpoint")) lines += html("tpu-run compare {}/run {}\n", folder, root);
  return lines;
}

Html commands(const Story& story) {
  const auto& id = story.verification.id;
  const bool has_inputs = !story.run().inputs.empty();
  return html(
      R"(<p>Verify it{}:</p><pre class="verify">{}</pre>)"
      R"(<p>Replay it{}, once you have read its config and code:</p><pre class="replay">{}</pre>)",
      id.empty() ? Html{} : html(", and see that its id is <code>{}</code>", id), verifying(story),
      has_inputs ? " with its inputs copied in" : "", replaying(story));
}

}  // namespace

Html commands_section(const Stories& stories) {
  return section("commands", "Verify and replay", for_each_run(stories, commands));
}

}  // namespace tpu_run::report
