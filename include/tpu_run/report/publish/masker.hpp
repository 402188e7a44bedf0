#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "tpu_run/os/json.hpp"
#include "tpu_run/os/text.hpp"

namespace re2 {
class RE2;
}

namespace tpu_run::report {

constexpr std::size_t kShortestName = 4;

/// Such as "default" or "worker", which also mean other things, and say little.
bool is_plain_word(std::string_view name);

struct PrivateNames {
  /// Masked wherever they stand, in any case. Each has its kind, such as "project".
  std::map<std::string, std::string> hidden;
  /// Never masked, whatever they look like.
  std::set<std::string> shown;
};

/// Masks the given names, and whatever looks like a secret, an address, a bucket or a user.
class Masker {
 public:
  explicit Masker(PrivateNames names);
  Masker(const Masker&) = delete;
  Masker& operator=(const Masker&) = delete;
  ~Masker();

  /// A quick look: if false, mask() would change nothing.
  [[nodiscard]] bool may_match(std::string_view text) const;
  std::string mask(std::string_view text);
  /// Its strings and keys.
  Json mask_json(const Json& value);
  /// From now on, the users and buckets that were found by their shape are masked wherever they
  /// stand. If any is new, the counts start again, and all must be masked anew.
  bool learn();
  void count(const std::string& kind) { ++counts_[kind]; }
  [[nodiscard]] const std::map<std::string, std::int64_t>& counts() const { return counts_; }

 private:
  struct Rule;
  struct Match;
  void add_rule(std::string kind, const std::string& pattern);
  void find(const Rule& rule, std::string_view text, std::vector<Match>& matches);
  void join_rules();

  PrivateNames names_;
  std::map<std::string, std::string> seen_;
  std::vector<Rule> rules_;
  std::unique_ptr<re2::RE2> any_rule_;
  std::map<std::string, std::int64_t> counts_;
};

}  // namespace tpu_run::report
