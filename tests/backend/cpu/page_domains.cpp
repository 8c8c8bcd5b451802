// `page_domains PID` prints a line for each mapping of that process that asked for huge pages, as the CPU
// back end's mappings do. Each character is the NUMA domain of a page, or '-' if the page is not resident.
// The pages are about 1/4 MB apart.
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <fstream>
#include <string>
#include <vector>

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  // The stride is an odd number of pages, so that domains which alternate page by page show too.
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
    const int pid = std::stoi(argv[1]);
    if (syscall(SYS_move_pages, pid, pages.size(), pages.data(), nullptr, domains.data(), 0) != 0) return 1;
    std::string text = "pages ";
    for (const int domain : domains) text += domain < 0 ? '-' : static_cast<char>('0' + domain);
    std::puts(text.c_str());
  }
}
