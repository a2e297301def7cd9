#include "cli/npz.h"

#include <fmt/core.h>
#include <minizip/unzip.h>
#include <minizip/zip.h>

#include <algorithm>
#include <array>
#include <memory>

#include "base/text.h"
#include "cli/npy.h"
#include "steppe/error.h"

namespace steppe::cli {
namespace {

constexpr std::string_view kSuffix = ".npy";
constexpr size_t kChunk = size_t{1} << 16U;

// Lets minizip read from memory, so that an archive can come through a pipe.
struct MemoryFile {
  std::string_view contents;
  size_t position = 0;

  static MemoryFile& of(void* self) { return *static_cast<MemoryFile*>(self); }

  static uLong read(void* self, void* /*stream*/, void* to, uLong count) {
    const size_t copied = of(self).contents.copy(static_cast<char*>(to), count, of(self).position);
    of(self).position += copied;
    return copied;
  }

  static long seek(void* self, void* /*stream*/, ZPOS64_T offset, int origin) {
    MemoryFile& file = of(self);
    if (origin == ZLIB_FILEFUNC_SEEK_CUR) offset += file.position;
    if (origin == ZLIB_FILEFUNC_SEEK_END) offset += file.contents.size();
    if (offset > file.contents.size()) return -1;
    file.position = offset;
    return 0;
  }

  zlib_filefunc64_def functions() {
    return {.zopen64_file = [](void* self, const void*, int) { return self; },
            .zread_file = read,
            .ztell64_file = [](void* self, void*) -> ZPOS64_T { return of(self).position; },
            .zseek64_file = seek,
            .zclose_file = [](void*, void*) { return 0; },
            .zerror_file = [](void*, void*) { return 0; },
            .opaque = this};
  }
};

// The size that the archive states is not trusted: memory grows only as data arrives.
NamedArray read_member(unzFile archive, std::string_view archive_name, uint64_t& bytes_left) {
  std::array<char, kChunk> chunk{};
  unz_file_info64 info{};
  if (unzGetCurrentFileInfo64(archive, &info, chunk.data(), chunk.size() - 1, nullptr, 0, nullptr, 0) != UNZ_OK) {
    throw InputError(fmt::format("{}: the archive's list of files is damaged", archive_name));
  }
  std::string name = chunk.data();
  const std::string place = fmt::format("{}: {}", archive_name, printable(name));
  const bool encrypted = (info.flag & 1U) != 0;
  if (encrypted || (info.compression_method != 0 && info.compression_method != Z_DEFLATED)) {
    throw InputError(fmt::format("{}: it is {}, but only stored and deflated files are supported", place,
                                 encrypted ? "encrypted" : "compressed by another method"));
  }
  if (info.uncompressed_size > bytes_left) {
    throw InputError(fmt::format("{}: it unpacks to {} bytes, far more than the program's arguments take", place,
                                 info.uncompressed_size));
  }
  bytes_left -= info.uncompressed_size;
  std::string contents;
  int count = unzOpenCurrentFile(archive) == UNZ_OK ? 1 : -1;
  while (count > 0) {
    count = unzReadCurrentFile(archive, chunk.data(), chunk.size());
    contents.append(chunk.data(), static_cast<size_t>(std::max(count, 0)));
  }
  if (count < 0 || unzCloseCurrentFile(archive) != UNZ_OK || contents.size() != info.uncompressed_size) {
    throw InputError(fmt::format("{}: it is damaged: it does not unpack to its stated size and checksum", place));
  }
  if (name.ends_with(kSuffix)) name.resize(name.size() - kSuffix.size());
  return {name, decode_npy(contents, place)};
}

bool write_bytes(zipFile archive, std::string_view bytes) {
  for (size_t start = 0; start < bytes.size(); start += kChunk) {
    const std::string_view chunk = bytes.substr(start, kChunk);
    if (zipWriteInFileInZip(archive, chunk.data(), static_cast<unsigned>(chunk.size())) != ZIP_OK) return false;
  }
  return true;
}

bool write_member(zipFile archive, const NamedArray& member) {
  const std::string header = npy_header(member.array.type());
  const std::string_view data = npy_data(member.array);
  // A fixed date gives equal results equal files.
  const zip_fileinfo info = {.tmz_date = {.tm_mday = 1, .tm_year = 1980}};
  const int zip64 = header.size() + data.size() >= UINT32_MAX ? 1 : 0;
  return zipOpenNewFileInZip64(archive, (member.name + std::string(kSuffix)).c_str(), &info, nullptr, 0, nullptr, 0,
                               nullptr, /*method=*/0, /*level=*/0, zip64) == ZIP_OK &&
         write_bytes(archive, header) && write_bytes(archive, data) && zipCloseFileInZip(archive) == ZIP_OK;
}

int close_zip(zipFile archive) { return zipClose(archive, nullptr); }

}  // namespace

bool is_zip(std::string_view contents) { return contents.starts_with("PK"); }

std::vector<NamedArray> decode_npz(std::string_view contents, std::string_view name, int64_t most_bytes) {
  // An archive that starts with its end record is empty, and minizip does not open it.
  if (contents.starts_with("PK\5\6")) return {};
  MemoryFile file = {contents};
  zlib_filefunc64_def functions = file.functions();
  const std::unique_ptr<void, int (*)(unzFile)> archive(unzOpen2_64("", &functions), unzClose);
  if (!archive) throw InputError(fmt::format("{}: the archive is damaged or cut short", name));
  std::vector<NamedArray> arrays;
  uint64_t bytes_left = most_bytes;
  int status = unzGoToFirstFile(archive.get());
  for (; status == UNZ_OK; status = unzGoToNextFile(archive.get()))
    arrays.push_back(read_member(archive.get(), name, bytes_left));
  if (status != UNZ_END_OF_LIST_OF_FILE) {
    throw InputError(fmt::format("{}: the archive's list of files is damaged", name));
  }
  return arrays;
}

bool write_npz(std::FILE* file, std::span<const NamedArray> arrays) {
  zlib_filefunc64_def functions{};
  fill_fopen64_filefunc(&functions);
  functions.opaque = file;
  functions.zopen64_file = [](void* open_file, const void*, int) { return open_file; };
  functions.zclose_file = [](void*, void*) { return 0; };
  std::unique_ptr<void, int (*)(zipFile)> archive(zipOpen2_64("", APPEND_STATUS_CREATE, nullptr, &functions),
                                                  close_zip);
  const auto write = [&](const NamedArray& member) { return write_member(archive.get(), member); };
  return archive && std::ranges::all_of(arrays, write) && close_zip(archive.release()) == ZIP_OK;
}

}  // namespace steppe::cli
