#include "pjrt/layout.h"

#include <map>
#include <mutex>
#include <string>

#include "pjrt/buffer.h"
#include "pjrt/table.h"

namespace steppe::pjrt {

struct RowMajor {
  explicit RowMajor(std::size_t rank) {
    while (rank-- > 0) text += std::to_string(rank) + (rank > 0 ? "," : "");
    text += '}';
  }

  std::string text = "{";  // in XLA's notation: the dimensions from the innermost out
};

const RowMajor* row_major(std::size_t rank) {
  static std::mutex mutex;
  static auto* const layouts = new std::map<std::size_t, RowMajor>;
  const std::scoped_lock lock(mutex);
  return &layouts->try_emplace(rank, rank).first->second;
}

void define_layout_functions(Table& table) {
  table.command<"Layouts_MemoryLayout_Destroy", RowMajor>([](RowMajor*) {});
  table.query<"Layouts_MemoryLayout_Serialize", RowMajor, abi::LentList<char>>(
      [](RowMajor& layout) { return abi::LentList<char>{abi::list_of(layout.text)}; });
  table.define<"Layouts_PJRT_Client_GetDefaultLayout", abi::DefaultLayout>(
      [](auto& arguments) { arguments.layout = row_major(arguments.shape.size); });
  table.query<"Layouts_PJRT_Buffer_MemoryLayout", Buffer, const RowMajor*>(
      [](Buffer& buffer) { return row_major(buffer.type().shape.size()); });
}

}  // namespace steppe::pjrt
