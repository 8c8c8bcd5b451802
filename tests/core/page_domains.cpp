// page_domains PID: a line for each mapping of that process that asked for huge pages, as the CPU back end's
// do. Its characters are the NUMA domains of pages about 1/4 MB apart, or '-' for one that is not resident.
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <fstream>
#include <string>
#include <vector>

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  // An odd count of pages, so that domains which alternate page by page show too.
  constexpr std::uintptr_t stride = 65 * 4096;
  std::ifstream mappings(std::string("/proc/") + argv[1] + "/smaps");
  std::uintptr_t begin = 0, end = 0;
  for (std::string line; std::getline(mappings, line);) {
    if (const std::size_t dash = line.find('-'); dash < line.find(' ')) {
      begin = std::stoul(line, nullptr, 16);
      end = std::stoul(line.substr(dash + 1), nullptr, 16);
    }
    if (!line.starts_with("VmFlags:") || line.find(" hg") == std::string::npos) continue;
    std::vector<std::uintptr_t> pages;
    for (std::uintptr_t page = begin; page < end; page += stride) pages.push_back(page);
    std::vector<int> domains(pages.size());
    if (syscall(SYS_move_pages, std::stoi(argv[1]), pages.size(), pages.data(), nullptr, domains.data(), 0) !=
        0)
      return 1;
    std::string text = "pages ";
    for (const int domain : domains) text += domain < 0 ? '-' : static_cast<char>('0' + domain);
    std::puts(text.c_str());
  }
}
