#include "tpu_run/dossier/stored_saves.hpp"

#include <algorithm>

#include "tpu_run/dossier/checkpoint_store.hpp"
#include "tpu_run/dossier/elsewhere.hpp"
#include "tpu_run/dossier/history.hpp"

namespace tpu_run {

void to_json(Json& json, const StoredSaves& saves) {
  json = {{"opened_at", saves.opened_at}, {"records", saves.records}};
}

std::vector<Checkpoint> parse_saves(const Strings& records) {
  std::vector<Checkpoint> saves;
  for (const auto& record : records)
    saves.push_back(
        parse_checkpoint(parse_json(record, "a stored checkpoint"), "a stored checkpoint"));
  return saves;
}

std::map<std::int64_t, Checkpoint> whole_saves(const fs::path& root, const StoredSaves& stored) {
  const auto run = Dossier(root).stored_run();
  std::map<std::int64_t, Checkpoint> saves;
  const auto take_if_whole = [&](const Checkpoint& checkpoint) {
    if (damaged_files(root, checkpoint).empty()) saves[checkpoint.step] = checkpoint;
  };
  for (const auto& checkpoint : parse_saves(stored.records)) {
    // What an earlier attempt saved past this one's start was given up.
    if (stored.opened_at == run.opened_at || checkpoint.step <= run.resume_step)
      take_if_whole(checkpoint);
  }
  for (const auto& [step, checkpoint] : read_checkpoints(root)) take_if_whole(checkpoint);
  return saves;
}

void replace_checkpoint_records(const fs::path& root, std::map<std::int64_t, Checkpoint> saves) {
  std::vector<Checkpoint> checkpoints;
  checkpoints.reserve(saves.size());
  for (auto& [step, checkpoint] : saves) checkpoints.push_back(std::move(checkpoint));
  for (const auto& record : list_checkpoint_records(root)) fs::remove(root / record);
  if (!checkpoints.empty())
    CheckpointStore(root, std::ssize(checkpoints)).commit(std::move(checkpoints));
}

bool reinstate_stored_saves(const fs::path& root, std::int64_t after_step) {
  const auto listed = member(try_read_json(root / kElsewhereFile), "saves");
  StoredSaves stored{number_from_json(member(listed, "opened_at")).value_or(0)};
  for (const auto& record : member(listed, "records")) stored.records.push_back(json_text(record));
  if (stored.records.empty()) return false;
  const auto own = read_checkpoints(root);
  // Whether the job still has a save in a bucket of its own cannot be seen from here.
  const auto is_wanted = [&](const Checkpoint& save) {
    return !own.contains(save.step) && save.step > after_step && address_of(save).empty();
  };
  // whole_saves reads all the weights that are at hand.
  if (std::ranges::none_of(parse_saves(stored.records), is_wanted)) return false;
  auto saves = whole_saves(root, stored);
  std::erase_if(saves, [&](const auto& save) {
    return !own.contains(save.first) && !is_wanted(save.second);
  });
  if (std::ranges::all_of(saves, [&](const auto& save) { return own.contains(save.first); }))
    return false;
  replace_checkpoint_records(root, std::move(saves));
  const Dossier dossier(root);
  auto run = dossier.stored_run();
  seal_crashed_attempt(dossier, run);
  return true;
}

}  // namespace tpu_run
