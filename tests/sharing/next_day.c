/* Preloaded, it puts time() a day and an hour ahead. */
#include <time.h>

time_t time(time_t *timer)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    const time_t later = now.tv_sec + (time_t)25 * 3600;
    if (timer)
        *timer = later;
    return later;
}
