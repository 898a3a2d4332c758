#include "base/process.h"

#include <algorithm>
#include <memory>

#include "base/at_exit.h"
#include "base/child.h"
#include "base/error.h"
#include "base/strings.h"
#include "base/variables.h"
#include "base/windows/win32.h"

namespace infer {
namespace {

namespace fs = std::filesystem;

/// As the C library reads it back: only the backslashes before a quote are doubled.
std::string quoted_argument(std::string_view text, bool is_for_script) {
  std::string quoted = "\"";
  size_t backslashes = 0;
  for (const char letter : text) {
    // cmd.exe knows no \", so there a quote is doubled too. It expands %NAME% even within quotes, unless an empty
    // part of the variable cd stands in between.
    if (letter == '"') quoted.append(backslashes, '\\') += is_for_script ? '"' : '\\';
    if (letter == '%' && is_for_script) quoted += "%%cd:~,";
    backslashes = letter == '\\' ? backslashes + 1 : 0;
    quoted += letter;
  }
  return quoted.append(backslashes, '\\') + '"';
}

/// npm installs a program as a script, which only cmd.exe can run.
std::string command_line(const fs::path& program, const std::vector<std::string>& arguments) {
  const std::string extension = lower_case(program.extension().string());
  const bool is_script = extension == ".cmd" || extension == ".bat";
  std::string line = quoted_argument(fs::path(program).make_preferred().string(), is_script);
  for (const std::string& argument : arguments) line += " " + quoted_argument(argument, is_script);
  if (!is_script) return line;
  if (line.find_first_of("\r\n") != kNowhere)
    throw UsageError("{} is a script, and cannot take an argument of several lines", printable(program.string()));
  return str(R"("{}\System32\cmd.exe" /d /e:on /v:off /s /c "{}")", variable({"SystemRoot"}), line);
}

/// It inherits these three streams, and nothing else.
Descriptor start_program(const fs::path& program, const std::vector<std::string>& arguments,
                         const Environment& environment, const Descriptor& in, const Descriptor& out,
                         const Descriptor& err) {
  std::wstring variables;
  for (const auto& [name, value] : environment) variables += win32::wide(str("{}={}", name, value)) + L'\0';
  const Descriptor streams[] = {in.duplicate(), out.duplicate(), err.duplicate()};
  std::vector<HANDLE> inherited;
  for (const Descriptor& stream : streams) {
    if (stream && SetHandleInformation(win32::handle_of(stream), HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT))
      inherited.push_back(win32::handle_of(stream));
  }
  SIZE_T bytes = 0;
  InitializeProcThreadAttributeList(nullptr, 1, 0, &bytes);
  std::vector<std::byte> attributes(bytes);
  STARTUPINFOEXW start = {{.cb = sizeof start,
                           .dwFlags = STARTF_USESTDHANDLES,
                           .hStdInput = win32::handle_of(streams[0]),
                           .hStdOutput = win32::handle_of(streams[1]),
                           .hStdError = win32::handle_of(streams[2])},
                          reinterpret_cast<LPPROC_THREAD_ATTRIBUTE_LIST>(attributes.data())};
  InitializeProcThreadAttributeList(start.lpAttributeList, 1, 0, &bytes);
  const AtExit destroy([&] { DeleteProcThreadAttributeList(start.lpAttributeList); });
  UpdateProcThreadAttribute(start.lpAttributeList, 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST,
                            static_cast<void*>(inherited.data()), inherited.size() * sizeof(HANDLE), nullptr, nullptr);
  PROCESS_INFORMATION started{};
  if (!win32::succeeded(CreateProcessW(nullptr, win32::wide(command_line(program, arguments)).data(), nullptr, nullptr,
                                       TRUE, CREATE_UNICODE_ENVIRONMENT | EXTENDED_STARTUPINFO_PRESENT,
                                       variables.data(), nullptr, &start.StartupInfo, &started)))
    throw Error("cannot start {}: {}", printable(program.string()), last_system_error());
  CloseHandle(started.hThread);
  return win32::owned(started.hProcess);
}

std::optional<int> await(const Descriptor& process, DWORD milliseconds) {
  DWORD status = 0;
  if (WaitForSingleObject(win32::handle_of(process), milliseconds) != WAIT_OBJECT_0) return std::nullopt;
  GetExitCodeProcess(win32::handle_of(process), &status);
  return status == STATUS_CONTROL_C_EXIT ? kInterruptedStatus : static_cast<int>(status);
}

BOOL WINAPI leave_to_child(DWORD event) { return event == CTRL_C_EVENT || event == CTRL_BREAK_EVENT; }

}  // namespace

Environment current_environment() {
  const std::unique_ptr<wchar_t, decltype(&FreeEnvironmentStringsW)> block(GetEnvironmentStringsW(),
                                                                           FreeEnvironmentStringsW);
  Environment all;
  for (wchar_t* entry = block.get(); *entry != 0; entry += std::wcslen(entry) + 1) {
    const std::string text = win32::narrow(entry);
    std::string name(before(text, "="));  // which is empty for a drive's working folder
    std::ranges::transform(name, name.begin(), [](char c) { return c >= 'a' && c <= 'z' ? c - 'a' + 'A' : c; });
    if (!name.empty()) all.emplace(name, after(text, "="));
  }
  return all;
}

std::optional<fs::path> find_program(const std::string& name) {
  const std::string folders = replaced(variable({"PATH"}), "\"", "");
  for (const std::string_view folder : split(folders, ';')) {
    for (const char* extension : {".exe", ".cmd", ".bat"}) {
      if (fs::path file = fs::path(folder) / (name + extension); !folder.empty() && status_of(file).is_regular())
        return file;
    }
  }
  return std::nullopt;
}

fs::path this_program() {
  std::wstring path(1 << 15, 0);
  path.resize(GetModuleFileNameW(nullptr, path.data(), path.size()));
  return path;
}

uint64_t process_id() { return GetCurrentProcessId(); }

bool means_killed(int /*status*/) { return false; }  // whoever kills a process chooses its status

int run_program(const fs::path& program, const std::vector<std::string>& arguments, const Environment& environment) {
  const Descriptor process = start_program(program, arguments, environment, standard(Stream::in), standard(Stream::out),
                                           standard(Stream::err));
  SetConsoleCtrlHandler(leave_to_child, TRUE);
  const AtExit restore([] { SetConsoleCtrlHandler(leave_to_child, FALSE); });
  return await(process, INFINITE).value_or(1);
}

Child::Child(const fs::path& program, const std::vector<std::string>& arguments) {
  HANDLE ends[2] = {};
  if (!win32::succeeded(CreatePipe(&ends[0], &ends[1], nullptr, 0)))
    throw Error("cannot start {}: {}", printable(program.string()), last_system_error());
  output_ = win32::owned(ends[0]);
  const Descriptor nothing("/dev/null", Descriptor::Access::update);
  process_ = start_program(program, arguments, current_environment(), nothing, win32::owned(ends[1]), nothing);
}

Child::~Child() {
  if (!has_ended_ && TerminateProcess(win32::handle_of(process_), 1)) await_briefly();
}

std::optional<int> Child::await_briefly() {
  const std::optional<int> status = await(process_, 1000 * kPatienceSeconds);
  has_ended_ = status.has_value();
  return status;
}

}  // namespace infer
