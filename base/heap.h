/* heap.h: giving back memory that malloc_trim() leaves. */
#pragma once

/* Shrinks the top of the calling thread's arena, and then sets M_TRIM_THRESHOLD to `usual_threshold`. */
void heap_trim_own_arena(int usual_threshold);
