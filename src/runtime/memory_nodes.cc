#include "runtime/memory_nodes.h"

#include <map>
#include <string>

namespace steppe::runtime {

std::vector<std::vector<int>> processors_for_threads(std::span<const int> allowed, const std::filesystem::path& root) {
  std::map<std::string, std::vector<int>> by_node;
  for (const int processor : allowed) {
    std::error_code absent;
    const std::filesystem::path folder = root / ("sys/devices/system/cpu/cpu" + std::to_string(processor));
    for (const auto& entry : std::filesystem::directory_iterator(folder, absent)) {
      if (const std::string name = entry.path().filename(); name.starts_with("node"))
        by_node[name].push_back(processor);
    }
  }
  std::vector<std::vector<int>> places;
  if (by_node.size() < 2) return places;
  for (const auto& [node, processors] : by_node) places.insert(places.end(), processors.size(), processors);
  return places;
}

}  // namespace steppe::runtime
