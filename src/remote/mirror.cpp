#include "tpu_run/remote/mirror.hpp"

#include <fcntl.h>

#include "tpu_run/dossier/audit.hpp"
#include "tpu_run/dossier/history.hpp"
#include "tpu_run/launch/source/freeze.hpp"
#include "tpu_run/os/atomic_files.hpp"

namespace tpu_run {

Mirror::Mirror(Channel& channel, const SharedFolder& folder)
    : channel_(channel), folder_(folder), receiver_(folder, Sender::Links::left_out) {
  fs::create_directories(folder_.root);
  if (!fs::exists(folder_.root / kLockFile))
    open_file(folder_.root / kLockFile, O_WRONLY | O_CREAT);
  ask(SharedFolder::Digests::all_but_finished_bulk);
}

void Mirror::ask(SharedFolder::Digests digests) {
  const auto inventory = folder_.take_inventory(digests);
  channel_.send({Frame::Kind::mirror});
  send_inventory(channel_, inventory);
}

Mirror::News Mirror::take(const Frame& frame) {
  receiver_.take(frame);
  if (frame.kind != Frame::Kind::end) return News::none;
  if (frame.number == 0) return News::pass_ended;
  remove_drafts(folder_.root);
  const Dossier dossier(folder_.root);
  const auto run = dossier.stored_run();
  if (run.status != Status::running)
    mismatches_ = audit_dossier(dossier, run, AuditDepth::every_file).mismatches;
  std::erase_if(mismatches_, [&](const auto& mismatch) { return !folder_.shares(mismatch); });
  if (!mismatches_.empty() && !std::exchange(repaired_, true)) {
    // A size and a time have hidden a difference, so this pass goes by contents alone.
    ask(SharedFolder::Digests::all);
    return News::none;
  }
  auto files = list_sealed(folder_.root).files;
  std::erase_if(files, [&](const auto& path) { return !folder_.shares(path); });
  sync_files(folder_.root, files);
  return News::complete;
}

void anticipate_opening(const fs::path& root, const Plan& plan) {
  if (plan.resumption && is_dossier(root)) {
    const Dossier dossier(root);
    if (const auto run = dossier.stored_run(); run.status != Status::running)
      archive_attempt(dossier, run, SourceFate::stays);
    return;
  }
  try {
    fs::create_directories(root);
    if (!plan.config.built_in() && plan.source_folder.empty())
      freeze_source(plan.source, plan.secrets, root);
  } catch (const std::exception&) {
    return;  // The user has edited a file since. The host has it as it was.
  }
}

}  // namespace tpu_run
