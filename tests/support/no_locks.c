/* For LD_PRELOAD: fails every lock with the error REFUSAL, as Lustre and NFS can. */
#include <errno.h>
#include <linux/fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef REFUSAL
#define REFUSAL ENOLCK
#endif

int fcntl(int fd, int command, long argument) {
    if (command != F_GETLK && command != F_SETLK && command != F_SETLKW && command != F_OFD_SETLK)
        return (int)syscall(SYS_fcntl, fd, command, argument);
    errno = REFUSAL;
    return -1;
}

int fcntl64(int fd, int command, long argument) {
    return fcntl(fd, command, argument);
}
