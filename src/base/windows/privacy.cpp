#include "base/privacy.h"

#include "base/windows/win32.h"
// These need the one above.
#include <aclapi.h>
#include <sddl.h>

#include <memory>

#include "base/format.h"

namespace infer {
namespace {

using LocalMemory = std::unique_ptr<void, decltype(&LocalFree)>;

PSID this_user() {
  static union {
    TOKEN_USER token;
    std::byte room[TOKEN_USER_MAX_SIZE];
  } user;
  [[maybe_unused]] static const bool is_known = [] {
    HANDLE token = nullptr;
    OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &token);
    DWORD size = 0;
    return GetTokenInformation(win32::handle_of(win32::owned(token)), TokenUser, &user, sizeof user, &size);
  }();
  return user.token.User.Sid;
}

/// All rights for this user, in the folder and all that it holds, and none from the folders above.
LocalMemory private_rights() {
  char* user = nullptr;
  ConvertSidToStringSidA(this_user(), &user);
  const LocalMemory name(user, LocalFree);
  PSECURITY_DESCRIPTOR rights = nullptr;
  ConvertStringSecurityDescriptorToSecurityDescriptorA(str("D:P(A;OICI;FA;;;{})", user).c_str(), SDDL_REVISION_1,
                                                       &rights, nullptr);
  return {rights, LocalFree};
}

LocalMemory security_of(const Descriptor& file, SECURITY_INFORMATION part, PSID* owner = nullptr) {
  PSECURITY_DESCRIPTOR security = nullptr;
  GetSecurityInfo(win32::handle_of(file), SE_FILE_OBJECT, part, owner, nullptr, nullptr, nullptr, &security);
  return {security, LocalFree};
}

}  // namespace

// An elevated process makes files for the administrators, and on FAT all files are everyone's.
bool is_ours(const Descriptor& file) {
  PSID owner = nullptr;
  const LocalMemory security = security_of(file, OWNER_SECURITY_INFORMATION, &owner);
  return owner == nullptr || EqualSid(owner, this_user()) || IsWellKnownSid(owner, WinBuiltinAdministratorsSid) ||
         IsWellKnownSid(owner, WinWorldSid);
}

// One that inherits nothing has its rights from here, or from its owner's own choice.
bool is_private(const Descriptor& folder) {
  const LocalMemory security = security_of(folder, DACL_SECURITY_INFORMATION);
  SECURITY_DESCRIPTOR_CONTROL control = 0;
  DWORD revision = 0;
  return !security || (GetSecurityDescriptorControl(security.get(), &control, &revision) &&
                       (control & (SE_DACL_PRESENT | SE_DACL_PROTECTED)) != SE_DACL_PRESENT);
}

bool make_private_folder(const std::filesystem::path& path) {
  const LocalMemory rights = private_rights();
  SECURITY_ATTRIBUTES attributes = {sizeof attributes, rights.get()};
  return win32::succeeded(rights && CreateDirectoryW(path.c_str(), &attributes));
}

bool make_private(const std::filesystem::path& folder) {
  const LocalMemory rights = private_rights();
  PACL list = nullptr;
  BOOL unused = FALSE;
  if (!win32::succeeded(rights && GetSecurityDescriptorDacl(rights.get(), &unused, &list, &unused))) return false;
  SetLastError(SetNamedSecurityInfoW(std::wstring(folder).data(), SE_FILE_OBJECT,
                                     DACL_SECURITY_INFORMATION | PROTECTED_DACL_SECURITY_INFORMATION, nullptr, nullptr,
                                     list, nullptr));
  return win32::succeeded(GetLastError() == ERROR_SUCCESS);
}

}  // namespace infer
