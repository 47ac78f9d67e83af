#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/command.h"
#include "core/base/error.h"
#include "core/base/interrupt.h"
#include "tools/fuzz/trial.h"

typedef struct message {
  bool is_final;
  fuzz_result result;
} message;

typedef struct worker {
  pid_t process; /* 0 until it is needed */
  int channel;
  bool is_busy;
  int64_t tag;
  message latest;
} worker;

struct fuzz_workers {
  fuzz_subject subject;
  int count, seconds;
  worker *workers;
};

static bool send_all(int channel, const void *bytes, size_t size) {
  for (ssize_t sent; size; bytes = (const char *)bytes + sent, size -= (size_t)sent)
    if ((sent = send(channel, bytes, size, MSG_NOSIGNAL)) < 0) return false;
  return true;
}

static bool receive_all(int channel, void *bytes, size_t size) {
  for (ssize_t got; size; bytes = (char *)bytes + got, size -= (size_t)got)
    if ((got = read(channel, bytes, size)) <= 0) return false;
  return true;
}

static volatile sig_atomic_t is_interrupted;

static void note_interruption(int signal_number) { is_interrupted = signal_number; }

bool fuzz_is_interrupted(void) { return is_interrupted; }

/* In a worker, its way to the parent. */
static int own_channel;

static void report(const fuzz_result *result, bool is_final) {
  static message reply;
  reply.is_final = is_final;
  reply.result = *result;
  if (!send_all(own_channel, &reply, sizeof reply)) _exit(0);
}

static _Noreturn void serve(const fuzz_workers *pool, int channel) {
  for (int i = 0; i < pool->count; i++)
    if (pool->workers[i].process) close(pool->workers[i].channel);
  own_channel = channel;
  td_catch_interrupts();
  fuzz_trial trial;
  while (receive_all(channel, &trial, sizeof trial)) {
    alarm((unsigned)pool->seconds);
    fuzz_try(&trial, &pool->subject, report);
    alarm(0);
  }
  _exit(0);
}

static void start(fuzz_workers *pool, worker *w) {
  int ends[2];
  fflush(NULL);
  pid_t process = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) ? -1 : fork();
  if (process < 0) cli_fail(CLI_BROKEN, "cannot start a worker: %s; try fewer --jobs", strerror(errno));
  close(ends[process ? 1 : 0]);
  if (!process) serve(pool, ends[1]);
  *w = (worker){.process = process, .channel = ends[0]};
}

/* A worker leaves once its channel closes. Gives its status, as waitpid does. */
static int stop(worker *w) {
  int status = 0;
  close(w->channel);
  while (waitpid(w->process, &status, 0) < 0 && errno == EINTR) continue;
  w->process = 0;
  return status;
}

fuzz_workers *fuzz_start_workers(int count, fuzz_subject subject, int seconds) {
  fuzz_workers pool = {subject, count, seconds, TD_NEW(&cli_arena, worker, count)};
  signal(SIGINT, note_interruption);
  signal(SIGTERM, note_interruption);
  return td_arena_copy(&cli_arena, &pool, sizeof pool);
}

void fuzz_stop_workers(fuzz_workers *pool) {
  for (int i = 0; i < pool->count; i++)
    if (pool->workers[i].is_busy && pool->workers[i].process) kill(pool->workers[i].process, SIGTERM);
  for (int i = 0; i < pool->count; i++)
    if (pool->workers[i].process) stop(&pool->workers[i]);
}

static worker *idle_worker(const fuzz_workers *pool) {
  for (int i = 0; i < pool->count; i++)
    if (!pool->workers[i].is_busy) return &pool->workers[i];
  return NULL;
}

bool fuzz_has_idle_worker(const fuzz_workers *pool) { return idle_worker(pool) != NULL; }

void fuzz_submit(fuzz_workers *pool, int64_t tag, const fuzz_trial *trial) {
  worker *w = idle_worker(pool);
  if (!w->process) start(pool, w);
  w->is_busy = true;
  w->tag = tag;
  w->latest = (message){.result.taken = trial->recipe};
  send_all(w->channel, trial, sizeof *trial); /* if the worker has died, fuzz_collect finds that out */
}

/* True once the worker's trial is over. */
static bool listen_to(const fuzz_workers *pool, worker *w) {
  message heard;
  if (receive_all(w->channel, &heard, sizeof heard)) {
    w->latest = heard;
    /* A fault on a GPU spoils its context for good, and one on a CPU device may have spoiled the process's memory. */
    if (heard.is_final && (heard.result.error.status == TD_ERR_DEVICE || heard.result.error.status == TD_ERR_DIFFERENT))
      stop(w);
    return heard.is_final;
  }
  int status = stop(w), cause = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  td_error *error = &w->latest.result.error;
  if (cause == SIGALRM) td_fail(error, TD_ERR_CANCELLED, "it ran for more than %d seconds", pool->seconds);
  else if (cause) td_fail(error, TD_ERR_INTERNAL, "it crashed: %s", strsignal(cause));
  else td_fail(error, TD_ERR_INTERNAL, "it ended the process, with status %d", WEXITSTATUS(status));
  return true;
}

bool fuzz_collect(fuzz_workers *pool, int64_t *tag, fuzz_result *result) {
  for (;;) {
    struct pollfd channels[pool->count];
    bool any = false;
    for (int i = 0; i < pool->count; i++) {
      channels[i] = (struct pollfd){.fd = pool->workers[i].is_busy ? pool->workers[i].channel : -1, .events = POLLIN};
      any |= pool->workers[i].is_busy;
    }
    if (!any || is_interrupted) return false;
    if (poll(channels, (nfds_t)pool->count, 1000) < 0 && errno != EINTR)
      cli_fail(CLI_BROKEN, "cannot wait for the workers: %s", strerror(errno));
    for (worker *w = pool->workers; w < pool->workers + pool->count; w++) {
      if (!channels[w - pool->workers].revents || !listen_to(pool, w)) continue;
      if (is_interrupted) return false; /* the signal may be what ended this worker */
      w->is_busy = false;
      *tag = w->tag;
      *result = w->latest.result;
      return true;
    }
  }
}
