/* Wide enough for the product of any two amounts, times or rates. */
#pragma once

__extension__ typedef __int128 rl_wide;
