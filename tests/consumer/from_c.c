/* Reaches the loader, so that linking needs all of Strata. */
#include <strata_c/strata.h>
#include <string.h>

int main(void) {
  StrataProgram* program = NULL;
  const StrataStatus status = strata_program_load("absent.pt2", NULL, &program);
  return status == STRATA_BAD_FILE && strstr(strata_last_error(), "absent.pt2") != NULL ? 0 : 1;
}
