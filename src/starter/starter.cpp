#include "tpu_run/starter/starter.hpp"

#include <re2/re2.h>

#include <algorithm>

#include "tpu_run/config/config.hpp"
#include "tpu_run/config/secrets.hpp"
#include "tpu_run/os/error.hpp"
#include "tpu_run/starter/dependencies.hpp"

namespace tpu_run::starter {
namespace {

constexpr int kRehearsalSteps = 12;
constexpr int kSavesInARun = 10;
// A word for evaluation ends the match early, so that its loss is not taken for training's.
constexpr const char* kStepAndLoss =
    R"((?i)\b(?:e?val|test)|\b(?:step|iter|iteration)[\s:=]*(?P<step>\d+).*?(?:\b(?:e?val|test)|loss[\s:=]+(?P<loss>[-+.\w]*\w)))";

/// The script's own flags for what the launcher decides; null where it has none.
struct Controls {
  const Flag* steps;
  const Flag* save_every;
  const Flag* checkpoint_dir;
  const Flag* resume_from;
};

bool is_given(const Flag& flag, const Strings& words) {
  return std::any_of(words.begin(), words.end(), [&](const std::string& word) {
    const auto name = word.substr(0, word.find('='));
    // A short flag may touch its value, as in -n5.
    return name == flag.name || contains(flag.aliases, name) ||
           contains(flag.aliases, word.substr(0, 2));
  });
}

Controls find_controls(const Script& script, const Strings& given) {
  // The patterns come likeliest first. A flag that the user has given stays the user's.
  const auto find = [&](const Strings& patterns) -> const Flag* {
    for (const auto& pattern : patterns) {
      for (const auto& flag : script.flags) {
        if (RE2::FullMatch(replace_all(flag.name, "-", "_"), "__(?:" + pattern + ")") &&
            flag.takes_value)
          return is_given(flag, given) ? nullptr : &flag;
      }
    }
    return nullptr;
  };
  return {find({"((max|num|n|total)_)?(train(ing)?_)?(steps|iters|iterations)"}),
          find({"(save|checkpoint|ckpt)_(every|steps|interval|freq)(_steps)?"}),
          find({"(checkpoints?|ckpt|save)_?dir", "(out|output|work|model)_?dir|out"}),
          find({"(resume|restore)(_from)?(_checkpoint|_path)?"})};
}

/// HfArgumentParser declares these without naming them.
void add_trainer_flags(Script& script) {
  if (!script.shows(R"(HfArgumentParser\([^)]*TrainingArguments)")) return;
  for (const auto* name :
       {"--max_steps", "--save_steps", "--output_dir", "--resume_from_checkpoint"})
    script.flags.push_back({name});
}

/// 0 unless the script names one: an invented target would change what it trains.
std::int64_t own_target(const Script& script, const Controls& controls) {
  if (controls.steps != nullptr && controls.steps->default_count > 0)
    return controls.steps->default_count;
  std::string digits;
  RE2::PartialMatch(script.code, R"(tpu_run\.(?:steps|target)\((?:default *= *)?([\d_]+) *[,)])",
                    &digits);
  return parse_integer(replace_all(digits, "_", "")).value_or(0);
}

Strings start_of_command(const Script& script) {
  auto command = python_command();
  if (!script.module.empty()) command.emplace_back("-m");
  const auto path = script.path.string();
  command.push_back(!script.module.empty()  ? script.module
                    : path.starts_with('-') ? "./" + path
                                            : path);
  return command;
}

void warn_of_missing_flags(Draft& draft, const Script& script, const Strings& command,
                           const Strings& given) {
  Strings missing;
  for (const auto& flag : script.flags) {
    if (flag.required && (flag.name.starts_with('-') ? !is_given(flag, command) : given.empty()))
      missing.push_back(flag.name);
  }
  if (missing.empty()) return;
  draft.warn(fmt::format("{} seems to require {}; add that to \"command\"", script.path.string(),
                         list_briefly(missing)));
}

/// Returns whether the launcher can set the job's target.
bool add_command(Draft& draft, const Script& script, const Controls& controls,
                 const Strings& given) {
  const auto target = own_target(script, controls);
  const bool joins = script.uses("tpu_run");
  auto every = controls.save_every != nullptr ? controls.save_every->default_count : 0;
  if (every == 0 && target > 0 && (joins || controls.save_every != nullptr))
    every = std::max<std::int64_t>(1, target / kSavesInARun);
  auto command = start_of_command(script);
  command.insert(command.end(), given.begin(), given.end());
  const auto pass = [&](const Flag* flag, const char* placeholder) {
    if (flag != nullptr) command.insert(command.end(), {flag->name, placeholder});
  };
  if (target > 0) pass(controls.steps, "{steps}");
  if (every > 0) pass(controls.save_every, "{checkpoint_every}");
  pass(controls.checkpoint_dir, "{checkpoint_dir}");
  draft.set("command", command);
  warn_of_missing_flags(draft, script, command, given);
  if (target > 0)
    draft.set("steps", target, "The total target; a resumed run counts what it restored.");
  if (every > 0) draft.set("checkpoint_every", every);
  if (every == 0 && joins)
    draft.suggest("checkpoint_every", 100, "Without this, it saves only at its end and on a stop.");
  return target > 0 || joins;
}

void add_metrics(Draft& draft, const Script& script) {
  const auto* preset = script.uses_trainer()                                 ? "huggingface"
                       : script.shows(R"(print_training_update\()")          ? "torch-xla"
                       : script.shows(R"((?s)\bkeras\b.*\.fit\()")           ? "keras"
                       : script.uses("clu") && script.shows("write_scalars") ? "flax"
                                                                             : nullptr;
  if (preset != nullptr) {
    draft.set("metrics", preset, "Steps and loss are read from the framework's output.");
    return;
  }
  // A step that is printed beside an epoch may start again with each one.
  const bool prints_them =
      script.shows(R"((?i)["'].*\b(step|iter|iteration)[ :=]*[{%].*loss[ :=])") &&
      !script.shows(R"((?i)["'].*\bepoch[ :=]*[{%].*\b(step|iter))");
  const Json pattern{{"pattern", kStepAndLoss}};
  if (prints_them) {
    draft.set("metrics", pattern,
              "Reads the job's lines such as \"step 20 loss 0.5\", and not those of evaluation.");
  } else {
    draft.suggest("metrics", pattern, "To follow steps and loss, fit this to what the job prints.");
  }
}

void add_checkpoints(Draft& draft, const Script& script, const Controls& controls) {
  if (controls.checkpoint_dir == nullptr) {
    draft.warn(
        "the job cannot be resumed yet, since init found no flag that says where it saves; pass it "
        "{checkpoint_dir} and set \"checkpoints\", or use `import tpu_run`");
    return;
  }
  Json checkpoints{{"layout", script.uses_trainer()  ? "huggingface"
                              : script.uses("orbax") ? "orbax"
                                                     : "numbered"}};
  if (controls.resume_from != nullptr) {
    checkpoints["resume_args"] = Strings{controls.resume_from->name, "{resume_from}"};
  } else if (!script.uses("orbax")) {
    draft.warn(fmt::format(
        "the job may not be resumable yet, since init found no flag that takes a checkpoint: it "
        "must save in {} under names with the step in them, and load the newest",
        controls.checkpoint_dir->name));
  }
  draft.set("checkpoints", checkpoints, "How it saves and resumes; `tpu-run check` tests that.");
}

void add_job(Draft& draft, const Request& request, Script script) {
  add_trainer_flags(script);
  auto controls = find_controls(script, request.script_arguments);
  const bool joins = script.uses("tpu_run");
  if (joins) controls.checkpoint_dir = nullptr;
  const bool has_target = add_command(draft, script, controls, request.script_arguments);
  if (!joins) {
    add_metrics(draft, script);
    add_checkpoints(draft, script, controls);
  } else if (script.uses("orbax")) {
    draft.set("checkpoints", {{"layout", "orbax"}});
  }
  if (has_target)
    draft.set("check", {{"steps", kRehearsalSteps}}, "`tpu-run check` rehearses this shorter job.");
  if (script.uses("wandb")) {
    draft.set("env", {{"WANDB_RUN_ID", "{run_id}"}, {"WANDB_RESUME", "allow"}},
              "All attempts log to one W&B run.");
    draft.suggest("secrets", Strings{"WANDB_API_KEY"},
                  "A host gets only these variables of yours.");
  }
  add_dependencies(draft, script);
}

void refuse_secrets(const Draft& draft) {
  Settings settings;
  settings.add(draft.values());
  const Config config(settings);
  if (Secrets(config, own_variables()).mask_json(config.command) == config.command) return;
  throw Error("the script's arguments hold a secret, which must not be written to a file",
              "let the script read it from a variable, and list that under \"secrets\"");
}

}  // namespace

Draft draft_config(const Request& request) {
  Draft draft;
  draft.set("platform", request.platform, "cpu, gpu or tpu; --platform wins over it.");
  if (request.script) {
    add_job(draft, request, read_script(*request.script));
    refuse_secrets(draft);
  } else {
    draft.set("steps", kRehearsalSteps, "With no \"command\", the built-in job runs.");
    draft.suggest("command", Strings{"python3", "train.py"});
  }
  draft.suggest("timeout", "2h", "The longest that one attempt may take.");
  draft.suggest("cloud",
                {{"project", "my-project"},
                 {"zones", Strings{"us-west4-a"}},
                 {"accelerator", "v5litepod-1"},
                 {"wait", "15m"},
                 {"lifetime", "30m"},
                 {"bucket", "none"}},
                "What `tpu-run cloud run` rents. No other command spends money.");
  return draft;
}

}  // namespace tpu_run::starter
