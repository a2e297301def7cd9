#include "support/arrays.h"

#include "reference/random_arguments.h"
#include "reference/scalar.h"

namespace steppe::test {

std::vector<Array> random_arguments_for(const stablehlo::Module& module, uint64_t seed) {
  std::vector<TensorType> types;
  for (stablehlo::ValueId id : module.main().body.arguments) types.push_back(module.main().value_types[id]);
  return reference::random_arguments(types, seed);
}

std::vector<ArrayView> views_of(const std::vector<Array>& arrays) {
  std::vector<ArrayView> views;
  views.reserve(arrays.size());
  for (const Array& array : arrays) views.push_back(array.view());
  return views;
}

double float_at(const Array& array, int64_t position) {
  return reference::load(array.type().element, array.data(), position).as_real();
}

void set_float(Array& array, int64_t position, double value) {
  const ElementType type = array.type().element;
  store(type, array.data(), position, reference::Scalar::real(reference::round_to(type, value)));
}

}  // namespace steppe::test
