// Reading users' text files and writing results. Every failure is an InputError that names the file.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace thinmm::support {

inline constexpr std::size_t kMaxTextFileBytes = std::size_t{1} << 20U;

// A device, a pipe or /dev/stdout: something that a rename must not replace.
bool is_stream(const std::string& path);

// Whether writing one would replace the other. Neither need exist.
bool is_same_file(const std::string& first, const std::string& second);

// The file as UTF-8 with LF line ends, whatever byte-order mark (UTF-8, UTF-16) and line ends it was saved with.
// A longer file than max_bytes is refused before it is read.
std::string read_text_file(const std::string& path, std::size_t max_bytes = kMaxTextFileBytes);

// Afterwards path holds all of contents, or is as it was. Makes missing folders and follows a symbolic link.
// A stream is simply written to.
void write_file_whole(const std::string& path, std::string_view contents);

// Refuses a path that write_file_whole could not write, so that a long run does not end in that error.
void require_writable(const std::string& path);

// The folder of the running executable: bin/ of the build tree, of a bundle or of an installation.
std::string program_folder();

}  // namespace thinmm::support
