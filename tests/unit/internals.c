/* Tests of what the binary cannot be made to show from outside. */
#include "unit.h"

int main(void)
{
    return run_session_tests() + run_storage_tests() + run_deadline_tests() > 0;
}
