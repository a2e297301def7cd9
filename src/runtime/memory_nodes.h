// On a machine with several memories (NUMA), a page lies in that of the thread which first touched it.
#pragma once

#include <filesystem>
#include <span>
#include <vector>

namespace steppe::runtime {

// For as many threads as there are `allowed` processors: the processors of one node for each, with neighbouring threads
// on the same node. None if there is only one node. `root` is the folder that holds sys/.
std::vector<std::vector<int>> processors_for_threads(std::span<const int> allowed,
                                                     const std::filesystem::path& root = "/");

}  // namespace steppe::runtime
