/* A host on Windows, which records through the DLL and then ends as its argument says. */
#include <solco.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

static DWORD WINAPI work(void *unused) {
  for (int index = 0; index < 1000; index++) {
    solco_scope scope = SOLCO_BEGIN("host", "work");
    SOLCO_END(scope);
  }
  return unused != NULL;
}

int main(int count, char **arguments) {
  solco_session *session = solco_start("trace", NULL, NULL);
  if (count != 2 || !session) return 1;
  WaitForSingleObject(CreateThread(NULL, 0, work, NULL, 0, NULL), INFINITE);
  work(NULL);
  if (strcmp(arguments[1], "finish") == 0) return !solco_finish(session, NULL, NULL);
  if (strcmp(arguments[1], "exit") == 0) exit(0);
  if (strcmp(arguments[1], "ExitProcess") == 0) ExitProcess(0);
  if (strcmp(arguments[1], "FreeLibrary") == 0) {
    for (int tries = 0; tries < 3; tries++) FreeLibrary(GetModuleHandleA("solco_c.dll"));
    Sleep(100);
  }
  return 0;
}
