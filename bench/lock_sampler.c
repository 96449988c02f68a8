// At each tick of the process's CPU time, notes whether the running thread holds Python's lock.

#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/time.h>

int PyGILState_Check(void);

atomic_long samples, samples_with_lock;

static void sample(int signal_number) {
    samples += 1;
    samples_with_lock += PyGILState_Check();
}

int start_sampling(void) {
    struct sigaction action = {.sa_handler = sample, .sa_flags = SA_RESTART};
    struct itimerval every_two_ms = {{0, 2000}, {0, 2000}};
    return sigaction(SIGPROF, &action, NULL) || setitimer(ITIMER_PROF, &every_two_ms, NULL);
}
