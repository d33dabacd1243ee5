// Option values. A bad one is an InputError that names the option.
#pragma once

#include <cstdint>
#include <string_view>

namespace thinmm::cli {

std::int64_t parse_integer(std::string_view option, std::string_view word, std::int64_t min, std::int64_t max);
double parse_number(std::string_view option, std::string_view word, double min, double max);
// Decimal, or hexadecimal after 0x.
std::uint64_t parse_seed(std::string_view option, std::string_view word);
// 90, 90s, 500ms, 10m or 2h.
double parse_seconds(std::string_view option, std::string_view word);

struct Shard {
  int index = 0;  // from 0
  int count = 1;
};

// i/n. Counting from 0 and from 1 both cover everything, because n/n is 0/n.
Shard parse_shard(std::string_view option, std::string_view word);

}  // namespace thinmm::cli
