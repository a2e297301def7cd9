// Compiles a product, saves it to the file that the command line names, loads it and calls it.
#include <steppe/steppe.h>

#include <array>
#include <iostream>
#include <vector>

constexpr const char* kSource = R"(
func.func @main(%m: tensor<2x3xf32>, %v: tensor<3xf32>) -> tensor<2xf32> {
  %0 = stablehlo.dot %m, %v : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
})";

int main(int count, char** words) {
  if (count != 2) {
    std::cerr << "usage: matrix_vector FILE\n";
    return 2;
  }
  try {
    steppe::compile(kSource).save(words[1]);
    const steppe::Program program = steppe::load(words[1]);

    const std::array<float, 6> matrix = {1, 2, 3, 4, 5, 6};
    const std::array<float, 3> vector = {1, 10, 100};
    const std::vector<steppe::ArrayView> arguments = {{matrix.data(), {steppe::ElementType::kFloat32, {2, 3}}},
                                                      {vector.data(), {steppe::ElementType::kFloat32, {3}}}};
    const std::vector<steppe::Array> results = program(arguments);
    const auto* product = static_cast<const float*>(results[0].data());
    std::cout << product[0] << ' ' << product[1] << '\n';
  } catch (const steppe::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
