#include "stablehlo/bytecode/read_bytecode.h"

#include <algorithm>

#include "stablehlo/bytecode/body_reader.h"
#include "stablehlo/bytecode/decoder.h"
#include "stablehlo/module_limits.h"
#include "stablehlo/spelling.h"

namespace steppe::stablehlo::bytecode {
namespace {

class ModuleReader {
 public:
  explicit ModuleReader(std::string_view source) : decoder_(source) {}

  Module read() && {
    Cursor cursor = decoder_.container.ops();
    read_items(cursor, read_block_record(decoder_.container, cursor).ops, 0);
    cursor.expect_end();
    choose_entry();
    return std::move(module_);
  }

 private:
  void read_items(Cursor& cursor, size_t count, int depth) {
    for (; count > 0; --count) {
      OpRecord record = read_op_record(decoder_.container, cursor);
      const Location location = decoder_.locate(record);
      const Role role = decoder_.kind_of(record).role;
      if (role == Role::kDropped && record.regions == 0) continue;
      if (role != Role::kModule && role != Role::kFunction) decoder_.fail_unsupported(record, location);
      if (record.regions != 1 || !record.isolated_regions) {
        record.place.fail_corrupt("{} lacks its one isolated region", decoder_.name_of(record));
      }
      role == Role::kModule ? read_module(record, depth + 1) : read_function(record, location);
      record.isolated_regions->expect_end();
    }
  }

  void read_module(OpRecord& record, int depth) {
    if (depth > kMaxNesting) record.place.fail("modules nest too deeply, expected at most {} levels", kMaxNesting);
    if (depth == 1 && !record.properties.at_end()) {
      const auto [name, has_name] = record.properties.flagged();
      if (has_name) {
        const size_t index = record.properties.check_index(name, decoder_.container.attribute_count(), "attribute");
        module_.name = printable(decoder_.attributes.string(index));
      }
    }
    if (record.dictionary) {
      for (const auto& [name, index] : decoder_.attributes.dictionary(*record.dictionary)) {
        if (name == "mhlo.num_replicas") {
          module_.is_for_xla = true;
          if (const int64_t replicas = decoder_.attributes.integer(index); replicas > 1) {
            record.place.fail("the program is for several devices ({} replicas), expected one", replicas);
          }
        }
        if (name == "mhlo.num_partitions") decoder_.partitions = decoder_.attributes.integer(index);
      }
    }
    Cursor& body = *record.isolated_regions;
    read_items(body, read_region_record(decoder_.container, body).ops, depth);
  }

  void read_function(OpRecord& record, const Location& location) {
    AttributeReader& attributes = decoder_.attributes;
    const auto text = [&](std::string_view name) { return attributes.string(decoder_.property(record, name)); };
    Function function{.name = std::string(text("sym_name")), .location = location};
    const FunctionType type = decoder_.types.function_type(attributes.type(decoder_.property(record, "function_type")));
    BodyReader(decoder_, function).read(*record.isolated_regions, type);
    read_donations(record, type, function);

    if (!module_.function_index.emplace(function.name, module_.functions.size()).second) {
      record.place.fail_corrupt("function @{} is defined twice", printable(function.name));
    }
    const std::string_view visibility = text("sym_visibility");
    if (visibility.empty() || visibility == "public") public_functions_.push_back(module_.functions.size());
    module_.functions.push_back(std::move(function));
  }

  // Donation only saves memory, so a function that takes or gives tuples does without.
  void read_donations(const OpRecord& record, const FunctionType& type, Function& function) {
    const auto is_tuple = [&](TypeId id) { return decoder_.types.value_type(id).is_tuple; };
    if (std::ranges::any_of(type.inputs, is_tuple) || std::ranges::any_of(type.outputs, is_tuple)) return;
    AttributeReader& attributes = decoder_.attributes;
    const std::vector<size_t> arguments = attributes.array(decoder_.property(record, "arg_attrs"));
    if (arguments.size() > type.inputs.size()) {
      record.place.fail_corrupt("got attributes for {}, expected {}", counted(arguments.size(), "argument"),
                                type.inputs.size());
    }
    for (int argument = 0; argument < std::ssize(arguments); ++argument) {
      for (const auto& [name, index] : attributes.dictionary(arguments[argument])) {
        if (name == "tf.aliasing_output") {
          function.donations[argument] =
              static_cast<int>(std::clamp<int64_t>(attributes.integer(index), kAnyResult, kMaxInlinedSize));
        } else if (name == "jax.buffer_donor" && attributes.integer(index) != 0) {
          function.donations.emplace(argument, kAnyResult);
        }
      }
    }
  }

  void choose_entry() {
    if (const auto main = module_.function_index.find("main"); main != module_.function_index.end()) {
      module_.entry = main->second;
    } else if (public_functions_.size() == 1) {
      module_.entry = public_functions_[0];
    } else {
      decoder_.container.ops().fail("got {} and no @main, expected @main or exactly one public function",
                                    counted(public_functions_.size(), "public function"));
    }
  }

  Decoder decoder_;
  Module module_;
  std::vector<size_t> public_functions_;
};

}  // namespace

bool is_bytecode(std::string_view source) { return source.starts_with(kMagic); }

Module read_bytecode(std::string_view source) { return ModuleReader(source).read(); }

}  // namespace steppe::stablehlo::bytecode
