#include "tpu_run/os/spelling.hpp"

#include <algorithm>

namespace tpu_run {

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector edits(a.size() + 1, std::vector<std::size_t>(b.size() + 1));
  for (std::size_t i = 0; i <= a.size(); ++i) {
    for (std::size_t j = 0; j <= b.size(); ++j) {
      auto& fewest = edits[i][j];
      fewest = i + j;
      if (i == 0 || j == 0) continue;
      fewest = std::min({edits[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1), edits[i - 1][j] + 1,
                         edits[i][j - 1] + 1});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        fewest = std::min(fewest, edits[i - 2][j - 2] + 1);
    }
  }
  return edits.back().back();
}

std::optional<std::string> misspelling_of(std::string_view word, const Strings& candidates) {
  constexpr std::size_t kLettersPerSlip = 4;
  if (candidates.empty() || word.size() < 3) return std::nullopt;
  auto best = nearest(word, candidates);
  if (edit_distance(word.substr(0, 100), best) <=
      std::max<std::size_t>(1, (best.size() + 1) / kLettersPerSlip))
    return best;
  const auto longer = std::find_if(candidates.begin(), candidates.end(),
                                   [&](const auto& known) { return known.starts_with(word); });
  return longer == candidates.end() ? std::nullopt : std::optional(*longer);
}

}  // namespace tpu_run
