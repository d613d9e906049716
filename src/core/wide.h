/* Integers wide enough for the product of any two amounts, times or rates. */
#pragma once

#include <stdint.h>

__extension__ typedef __int128 wide;
__extension__ typedef unsigned __int128 unsigned_wide;

/* For a dividend that is not negative. Nearly all fit 64 bits, where dividing is one instruction.
 */
static inline wide divide_rounding_up(wide dividend, int64_t divisor)
{
    if (divisor == 1)
        return dividend;
    wide padded = dividend + divisor - 1;
    return padded >> 64 ? padded / divisor : (wide)((uint64_t)padded / (uint64_t)divisor);
}
