libzs_core_la_SOURCES += \
	%D%/base/claims/claims.c %D%/base/claims/claims.h \
	%D%/base/claims/footprint.c %D%/base/claims/footprint.h \
	%D%/base/claims/overlap.c %D%/base/claims/overlap.h \
	%D%/base/claims/range.c %D%/base/claims/range.h \
	%D%/base/claims/tree.c %D%/base/claims/tree.h \
	%D%/base/clock.h \
	%D%/base/list.h \
	%D%/base/lock.c %D%/base/lock.h \
	%D%/base/table.c %D%/base/table.h \
	%D%/base/text.c %D%/base/text.h \
	%D%/core/advance.c %D%/core/advance.h \
	%D%/core/await.c \
	%D%/core/copiers.c \
	%D%/core/engine.c %D%/core/engine.h \
	%D%/core/handoff.c %D%/core/handoff.h \
	%D%/core/hold.c %D%/core/hold.h \
	%D%/core/leave.c %D%/core/leave.h \
	%D%/core/post/across.c %D%/core/post/across.h \
	%D%/core/post/burst.c %D%/core/post/burst.h \
	%D%/core/post/devices.c %D%/core/post/devices.h \
	%D%/core/post/feed.c %D%/core/post/feed.h \
	%D%/core/post/post.c %D%/core/post/post.h \
	%D%/core/post/replay.h \
	%D%/core/post/row.h \
	%D%/core/post/small.c %D%/core/post/small.h \
	%D%/core/post/steps.h \
	%D%/core/post/submit.c %D%/core/post/submit.h \
	%D%/core/progress.c \
	%D%/core/progress_thread.c \
	%D%/core/revocation.c %D%/core/revocation.h \
	%D%/core/step.c \
	%D%/core/team.c %D%/core/team.h \
	%D%/core/transitions.c %D%/core/transitions.h \
	%D%/core/work.c %D%/core/work.h \
	%D%/device/ahead.c %D%/device/ahead.h \
	%D%/device/blocks.c %D%/device/blocks.h \
	%D%/device/direct.c %D%/device/direct.h \
	%D%/device/latch.h \
	%D%/device/monitor.c %D%/device/monitor.h \
	%D%/device/nccl.c %D%/device/nccl.h \
	%D%/device/nccl_start.c %D%/device/nccl_start.h \
	%D%/device/queues.c %D%/device/queues.h \
	%D%/device/signals.c %D%/device/signals.h \
	%D%/device/staging.c %D%/device/staging.h \
	%D%/device/streams.c %D%/device/streams.h \
	%D%/guard/cycle.c \
	%D%/guard/guard.c %D%/guard/guard.h \
	%D%/guard/hold.h \
	%D%/guard/repeat.c %D%/guard/repeat.h \
	%D%/log/append.h \
	%D%/log/describe.c %D%/log/describe.h \
	%D%/log/finding.c %D%/log/finding.h \
	%D%/log/findings.c %D%/log/findings.h \
	%D%/log/host_trace.c \
	%D%/log/journal.c %D%/log/journal.h \
	%D%/log/journal_file.c %D%/log/journal_file.h \
	%D%/log/journal_format.h \
	%D%/log/message.c %D%/log/message.h \
	%D%/log/mismatch.c \
	%D%/log/report.c %D%/log/report.h \
	%D%/log/trace.c %D%/log/trace.h \
	%D%/log/usage.c \
	%D%/match/agreement.c %D%/match/agreement.h \
	%D%/match/audit.c %D%/match/audit.h \
	%D%/match/copy.c \
	%D%/match/edges.c %D%/match/edges.h \
	%D%/match/flows.c \
	%D%/match/join.c %D%/match/join.h \
	%D%/match/judge.c \
	%D%/match/match.c %D%/match/match.h \
	%D%/match/outcome.c %D%/match/outcome.h \
	%D%/match/publish.c %D%/match/publish.h \
	%D%/match/stand_in.c %D%/match/stand_in.h \
	%D%/match/summary.c %D%/match/summary.h \
	%D%/match/turn.c %D%/match/turn.h \
	%D%/match/window.c %D%/match/window.h \
	%D%/net/endpoints.c %D%/net/endpoints.h \
	%D%/net/flood.c %D%/net/flood.h \
	%D%/net/inbox.c %D%/net/inbox.h \
	%D%/net/loss.c %D%/net/loss.h \
	%D%/net/neighbours.c %D%/net/neighbours.h \
	%D%/net/outbox.c %D%/net/outbox.h \
	%D%/net/packet.c %D%/net/packet.h \
	%D%/net/teardown.c %D%/net/teardown.h \
	%D%/net/wireup.c %D%/net/wireup.h \
	%D%/run/blocks.c %D%/run/blocks.h \
	%D%/run/bucket.c %D%/run/bucket.h \
	%D%/run/detach.c %D%/run/detach.h \
	%D%/run/digests.c %D%/run/digests.h \
	%D%/run/follow.h \
	%D%/run/movement.c %D%/run/movement.h \
	%D%/run/queued.c %D%/run/queued.h \
	%D%/run/run.c %D%/run/run.h \
	%D%/run/short_bcast.c \
	%D%/run/votes.c %D%/run/votes.h \
	%D%/state/arena.c %D%/state/arena.h \
	%D%/state/call.h \
	%D%/state/checksum.c %D%/state/checksum.h \
	%D%/state/control.h \
	%D%/state/lateness.h \
	%D%/state/match.h \
	%D%/state/place.h \
	%D%/state/process.h \
	%D%/state/runtime.h \
	%D%/state/settings.h \
	%D%/state/signature.c %D%/state/signature.h \
	%D%/state/team.h \
	%D%/state/usage.h \
	%D%/watch/evidence.c %D%/watch/evidence.h \
	%D%/watch/first_call.c \
	%D%/watch/holds.c \
	%D%/watch/nonfinite.c %D%/watch/nonfinite.h \
	%D%/watch/roll_call.c \
	%D%/watch/stall_report.c \
	%D%/watch/stragglers.c %D%/watch/stragglers.h \
	%D%/watch/watchdog.c %D%/watch/watchdog.h
