// Small networks on images with their channels second, as StableHLO text.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace steppe::test {

class NetworkText {
 public:
  struct Value {
    std::string name;
    std::vector<int64_t> shape;
  };

  explicit NetworkText(std::string element) : element_(std::move(element)) {}

  Value input(std::vector<int64_t> shape);
  // The positions of the arguments that the layers added.
  const std::vector<int>& parameters() const { return parameters_; }

  // Padded to keep the size, but for the stride.
  Value convolve(const Value& x, int64_t features, int64_t taps = 1, int64_t stride = 1, int64_t groups = 1);
  Value apply(const std::string& name, const Value& x, const Value& y);
  // With a new parameter for each channel.
  Value apply_by_channel(const std::string& name, const Value& x);
  Value relu(const Value& x);
  Value join(const std::vector<Value>& pieces);
  Value channels(const Value& x, int64_t start, int64_t count);
  Value pool(const Value& x);
  Value channel_sums(const Value& x);
  Value spread(const Value& by_channel, const Value& like);

  std::string finish(const std::vector<Value>& results) const;

 private:
  std::string type_of(const std::vector<int64_t>& shape) const;
  Value parameter(std::vector<int64_t> shape);
  Value zero(std::vector<int64_t> shape = {});
  Value op(const std::string& name, const std::vector<Value>& operands, std::vector<int64_t> shape,
           const std::string& attributes = "", const std::string& combiner = "");

  std::string element_;
  std::vector<std::string> arguments_;
  std::vector<int> parameters_;
  std::string body_;
  int values_ = 0;
};

struct RandomNetwork {
  std::string text;
  std::vector<int> parameters;
};

// Of integers for most seeds, which leave no room for error however deep it is.
RandomNetwork random_network(uint64_t seed);

}  // namespace steppe::test
