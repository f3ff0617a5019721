/* trace.h: what the rest of the runtime tells the tracer. Call these inside the runtime, through TRACE(). */
#pragma once

#include "sched/runtime.h"

extern _Atomic bool trace_is_on __attribute__((visibility("hidden")));

/* bench/ builds it both ways, to measure what the branches cost. */
#ifdef GMP_WITHOUT_TRACING
#define TRACE(call) (void)0
#else
#define TRACE(call) (unlikely(load_relaxed(&trace_is_on)) ? (call) : (void)0)
#endif

#define TRACE_HOOK __attribute__((cold)) void

/* `m` is about to leave its goroutine, if it has one, for `next`, which may be NULL. */
TRACE_HOOK trace_switch(const struct m *m, const struct g *next);
/* `g` becomes runnable. Without a P, needs sched.lock. */
TRACE_HOOK trace_ready(const struct g *g);
/* The M keeps its goroutine, and is about to lose its P or has just been given one. */
TRACE_HOOK trace_surrender(const struct m *m, gmp_m_state why);
TRACE_HOOK trace_resume(const struct m *m);
/* Its goroutine begins a blocking call, or ends one with a P in hand. */
TRACE_HOOK trace_call(const struct m *m);
TRACE_HOOK trace_return(const struct m *m);
TRACE_HOOK trace_steal(const struct p *thief, const struct p *victim);
