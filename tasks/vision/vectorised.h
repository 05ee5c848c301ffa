#pragma once

// For a loop over pixels, which gains much from more than x86-64's baseline instructions. Both versions
// compute the same.
#ifdef __x86_64__
#define CANOPY_VECTORISED [[gnu::target_clones("avx2", "default")]]
#else
#define CANOPY_VECTORISED
#endif
