// tests/python/test_command_line.py checks these formats against NumPy. Here they are damaged, for the sanitizers.
#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <numeric>

#include "base/files.h"
#include "cli/npy.h"
#include "cli/npz.h"
#include "steppe/error.h"

namespace steppe::cli {
namespace {

Array sample() {
  Array array({ElementType::kInt16, {2, 3}});
  auto* data = static_cast<int16_t*>(array.data());
  std::iota(data, data + 6, int16_t{300});
  return array;
}

std::string sample_npy() { return npy_header(sample().type()) + std::string(npy_data(sample())); }

std::string sample_npz() {
  std::FILE* file = std::tmpfile();
  EXPECT_TRUE(write_npz(file, {{{"x", sample()}}}));
  EXPECT_EQ(std::fseek(file, 0, SEEK_SET), 0);
  std::string contents = read_stream(file, "x.npz", 1 << 20);
  std::fclose(file);
  return contents;
}

// Gives how many of the damaged files were refused.
template <typename Read>
int damage_each_byte(const std::string& intact, Read read) {
  int refused = 0;
  for (size_t i = 0; i < intact.size(); ++i) {
    for (const char byte : {'\0', '\1', '\xff', '9', '-', '\'', ')'}) {
      std::string damaged = intact;
      damaged[i] = byte;
      try {
        read(damaged);
      } catch (const InputError& error) {
        EXPECT_TRUE(std::string_view(error.what()).starts_with("in: ")) << error.what();
        ++refused;
      }
    }
  }
  return refused;
}

TEST(Npy, IsRefusedIfCutAnywhere) {
  const std::string file = sample_npy();
  EXPECT_EQ(npy_data(decode_npy(file, "in")), npy_data(sample()));
  for (size_t size = 0; size < file.size(); ++size) EXPECT_THROW(decode_npy(file.substr(0, size), "in"), InputError);
}

TEST(Npy, DamageIsRefusedOrKeepsTheType) {
  const auto read = [](const std::string& file) { EXPECT_EQ(decode_npy(file, "in").type(), sample().type()); };
  EXPECT_GT(damage_each_byte(sample_npy(), read), 0);
}

TEST(Npz, IsRefusedIfCutBeforeItsFinalZeros) {
  const std::string file = sample_npz();
  EXPECT_EQ(npy_data(decode_npz(file, "in").at(0).array), npy_data(sample()));
  // minizip may read zeros past the end, so losing those loses nothing.
  for (size_t size = 0; size <= file.find_last_not_of('\0'); ++size) {
    EXPECT_THROW(decode_npz(file.substr(0, size), "in"), InputError);
  }
}

TEST(Npz, DamageIsRefusedOrKeepsTheData) {
  const auto read = [](const std::string& file) {
    for (const NamedArray& member : decode_npz(file, "in")) EXPECT_EQ(npy_data(member.array), npy_data(sample()));
  };
  EXPECT_GT(damage_each_byte(sample_npz(), read), 0);
}

}  // namespace
}  // namespace steppe::cli
