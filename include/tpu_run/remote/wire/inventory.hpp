#pragma once

#include <map>
#include <optional>

#include "tpu_run/os/file.hpp"
#include "tpu_run/os/text.hpp"
#include "tpu_run/remote/wire/channel.hpp"

namespace tpu_run {

/// What one side holds under one path.
struct Entry {
  Frame::Kind kind = Frame::Kind::file;
  std::uint64_t size = 0;
  std::int64_t modified_us = 0;
  bool executable = false;
  /// Where it is known, it counts, and the time does not.
  std::string digest;
  /// On the sending side only.
  std::uint64_t inode = 0;
};

using Inventory = std::map<std::string, Entry>;

/// A dossier as two sides keep it alike: all but its lock, its drafts and `own_names`.
struct SharedFolder {
  fs::path root;
  Strings own_names;

  [[nodiscard]] bool shares(std::string_view path) const;
  /// Without digests. Files may come and go meanwhile.
  [[nodiscard]] Inventory look() const;

  enum class Digests : std::uint8_t { all_but_finished_bulk, all };
  [[nodiscard]] Inventory take_inventory(Digests digests) const;
};

/// Nothing if it is gone. A link is not followed.
std::optional<Entry> entry_at(const fs::path& path);

void send_inventory(Channel& channel, const Inventory& inventory);
Inventory receive_inventory(Channel& channel);

}  // namespace tpu_run
