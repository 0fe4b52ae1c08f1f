/* A file is described afresh whenever it has grown, so every format that can be read while cut short can be
 * followed. The next is the one whose name comes next. */
#include "formats/follow.h"

#include <glob.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "common/shared.h"
#include "core/list.h"
#include "core/place.h"
#include "formats/open.h"
#include "formats/presto.h"

#define POLL_US 20000
#define LISTING_S 0.1   /* between looks at a folder, which may be large */
#define BLANK_BYTES 256 /* zeros that samples do not give by chance */
#define FLUSH_S 1.0     /* that a recorder may take to finish a file, once it has begun the next */

typedef struct {
    ws_part part;
    ws_timeline timeline; /* its own */
    int64_t first;        /* its place in the observation */
} followed;

struct ws_follower {
    char where[PATH_MAX], pattern[2 * PATH_MAX + 2]; /* no pattern for one file */
    ws_open_options options;
    char *texts[4]; /* of the options */
    double coherent_dm;
    const ws_part *first;
    const ws_reader *reader;
    ws_timeline *timeline;
    ws_tracks *tracks;
    WS_LIST(followed *) files;
    char passed_over[PATH_MAX]; /* a later one that added nothing */
    int64_t given;              /* spectra */
    double grew_s, listed_s;
    double taken_s;   /* the date at which the last file was begun */
    ws_error refusal; /* why the next file could not be opened, so far */
    pthread_rwlock_t lock;
    ws_pipe *pipe;
};

static const ws_run silent = {.threads = 1};

static void close_file(followed *file) {
    if (!file) return;
    ws_part_close(&file->part);
    ws_timeline_free(&file->timeline);
    free(file);
}

/* NULL until it has a whole header and a sample. */
static followed *open_file(const ws_follower *self, const char *path, const ws_reader **reader,
                           ws_error *err) {
    followed *file = calloc(1, sizeof *file);
    if (!file) return ws_fail_memory(err), NULL;
    if ((*reader = ws_part_open(&file->part, path, &self->options, &silent, err)) &&
        (file->part.header.nsamp || ws_fail(err, "%s: holds a header but no whole sample", path)) &&
        ws_timeline_build(&file->timeline, &file->part, 1, &silent, err))
        return file;
    close_file(file);
    return NULL;
}

static bool is_recording(const char *path) {
    return ws_has_extension(path, ".fil") || ws_has_extension(path, ".fits") ||
           ws_has_extension(path, ".sf") || ws_has_extension(path, ".dada");
}

static double seconds_of(struct timespec time) {
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static double date_s(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return seconds_of(now);
}

/* NAN if it has gone. */
static double written_s(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 ? seconds_of(status.st_mtim) : NAN;
}

/* A file server's clock may be ahead. */
static bool written_within(const char *path, double seconds) {
    return fabs(date_s() - written_s(path)) < seconds;
}

static bool may_be_unfinished(const ws_follower *self, const char *path) {
    return written_within(path, fmin(FLUSH_S, self->options.idle_s / 2));
}

/* The first name after `last`, with numbers in their order. `next` may be `last`. */
static bool find_next(const ws_follower *self, const char *last, double written_since_s,
                      char next[PATH_MAX]) {
    glob_t found;
    const char *best = NULL;
    if (!self->pattern[0] || glob(self->pattern, GLOB_NOSORT, NULL, &found) != 0) return false;
    for (char **path = found.gl_pathv; *path; path++)
        if (is_recording(*path) && strverscmp(*path, last) > 0 && (!best || strverscmp(*path, best) < 0) &&
            (!written_since_s || written_s(*path) > written_since_s))
            best = *path;
    if (best) snprintf(next, PATH_MAX, "%s", best);
    globfree(&found);
    return best;
}

/* One empty or damaged file must not end a night's search. `passed` says why the first such is left out. */
static followed *open_next(ws_follower *self, const char *last, const ws_reader **reader, ws_error *passed) {
    char path[PATH_MAX];
    for (; find_next(self, last, 0, path); last = path) {
        followed *file = open_file(self, path, reader, &self->refusal);
        if (file || may_be_unfinished(self, path)) return file;
        if (!passed->message[0]) ws_fail(passed, "%s (it is left out)", self->refusal.message);
    }
    return NULL;
}

static int64_t end_of(const followed *file) {
    return file->first + file->timeline.nsamp;
}

/* Takes over `file`, which follows the others or replaces the last, and closes those that end by `oldest`. */
static bool add_file(ws_follower *self, followed *file, bool replaces, int64_t oldest, ws_error *err) {
    size_t nspans = file->timeline.nspans, kept = 0;
    for (size_t i = 0; i < self->files.count; i++)
        nspans += self->files.items[i]->timeline.nspans;
    ws_span *spans = calloc(nspans + 1, sizeof *spans);
    if (!spans || !WS_RESERVE(&self->files, 1)) return free(spans), close_file(file), ws_fail_memory(err);
    if (!replaces) self->taken_s = fmax(date_s(), written_s(file->part.path));
    pthread_rwlock_wrlock(&self->lock);
    for (size_t i = 0; i < self->files.count; i++) {
        followed *old = self->files.items[i];
        if (end_of(old) <= oldest || (replaces && i + 1 == self->files.count))
            close_file(old);
        else
            self->files.items[kept++] = old;
    }
    self->files.items[kept] = file, self->files.count = kept + 1;
    ws_timeline_free(self->timeline);
    *self->timeline = (ws_timeline){.spans = spans, .nsamp = end_of(file)};
    for (followed **own = self->files.items; own < WS_END(&self->files); own++)
        for (int64_t i = 0; i < (*own)->timeline.nspans; i++) {
            *spans = (*own)->timeline.spans[i];
            spans++->first += (*own)->first, self->timeline->nspans++;
        }
    const bool ok = !file->part.frames || ws_tracks_place(self->tracks, self->timeline, err);
    pthread_rwlock_unlock(&self->lock);
    return ok;
}

static followed *last_file(const ws_follower *self) {
    return self->files.items[self->files.count - 1];
}

static bool matches(const ws_follower *self, const followed *file, const ws_reader *reader, ws_error *err) {
    if (reader == self->reader)
        return ws_part_check_match(self->first, &file->part, err) &&
               (!file->part.frames || ws_tracks_check_match(self->first, &file->part, err));
    return ws_fail(err, "%s: cannot be joined to %s: it is %s, not %s", file->part.path, self->first->path,
                   reader->name, self->reader->name);
}

/* Of a file that was given its whole size first, the last few zeros look like samples. */
static bool ends_blank(const ws_follower *self, const ws_part *before, const ws_part *now) {
    static const char zeros[BLANK_BYTES];
    char end[BLANK_BYTES];
    return ws_infile_blank_bytes(before->file) && !ws_infile_blank_bytes(now->file) &&
           may_be_unfinished(self, now->path) &&
           ws_infile_read(now->file, ws_infile_size(now->file) - BLANK_BYTES, end, BLANK_BYTES,
                          &(ws_error){""}) &&
           memcmp(end, zeros, BLANK_BYTES) == 0;
}

/* A file that cannot be read just now may be having its header brought up to date. */
static bool take_growth(ws_follower *self, int64_t oldest, ws_error *note) {
    const followed *last = last_file(self);
    const char *path = last->part.path;
    const ws_reader *reader;
    struct stat status;
    if (stat(path, &status) != 0 || status.st_size == ws_infile_size(last->part.file)) return true;
    if (status.st_size < ws_infile_size(last->part.file))
        return ws_fail(note, "%s: has shrunk, so the recorder may have started again", path);
    followed *file = open_file(self, path, &reader, &self->refusal);
    if (!file) return true;
    file->first = last->first;
    if (!matches(self, file, reader, note) ||
        (ws_seconds_between(&last->part, &file->part) != 0 &&
         !ws_fail(note, "%s: its header has changed: it now starts at another time", path)))
        return close_file(file), false;
    if ((end_of(file) <= end_of(last) && ws_infile_size(file->part.file) < status.st_size) ||
        ends_blank(self, &last->part, &file->part))
        return close_file(file), true;
    if (file->timeline.ngaps > last->timeline.ngaps)
        ws_fail(note, "%s: a gap among its rows, before %.3f s; later times are unaffected", path,
                (double)end_of(file) * file->part.header.tsamp_s);
    return add_file(self, file, true, oldest, note);
}

static bool place_after(const ws_follower *self, const followed *last, followed *file, ws_error *note) {
    const double tsamp_s = file->part.header.tsamp_s;
    const double late = ws_seconds_between(self->first, &file->part) / tsamp_s - (double)end_of(last);
    file->first = end_of(last);
    const ws_frames *frames = last->part.frames; /* voltages start on a known sample, and may repeat some */
    if (frames && round(late) <= 0 && -round(late) <= (double)frames->overlap)
        return file->first += llround(late), true;
    if (!frames && ws_is_on_time(late, tsamp_s)) return true;
    if (late < 0) return ws_refuse_overlap(&last->part, &file->part, -late * tsamp_s, note);
    const bool bridged = late * tsamp_s <= WS_MAX_GAP_S;
    ws_fail(note, "%s: a gap of %.6g s at %.6f s, between it and %s; %s", file->part.path, late * tsamp_s,
            (double)file->first * tsamp_s, last->part.path,
            bridged ? "later times are unaffected" : "that is too much for one observation");
    file->first += bridged ? llround(late) : 0;
    return bridged;
}

static bool take_next(ws_follower *self, int64_t oldest, ws_error *note) {
    const ws_reader *reader;
    ws_error passed = {""}, gap = {""};
    if (ws_now_s() < self->listed_s + LISTING_S) return true;
    const char *after = self->passed_over[0] ? self->passed_over : last_file(self)->part.path;
    followed *file = open_next(self, after, &reader, &passed);
    if (!file) return self->listed_s = ws_now_s(), true;
    const bool may_grow = may_be_unfinished(self, last_file(self)->part.path);
    /* The one before may have been finished meanwhile. */
    if (!take_growth(self, oldest, note) || !matches(self, file, reader, note))
        return close_file(file), false;
    const followed *last = last_file(self);
    if (!place_after(self, last, file, &gap)) return *note = gap, close_file(file), false;
    const bool only_repeats = end_of(file) <= end_of(last);
    char later[PATH_MAX];
    if (only_repeats && !may_be_unfinished(self, file->part.path) &&
        find_next(self, file->part.path, 0, later))
        snprintf(self->passed_over, PATH_MAX, "%s", file->part.path);
    if (only_repeats || (gap.message[0] && may_grow)) return close_file(file), true;
    self->passed_over[0] = '\0';
    if (passed.message[0] || gap.message[0])
        ws_fail(note, "%s%s%s", passed.message, passed.message[0] && gap.message[0] ? ". " : "", gap.message);
    return add_file(self, file, false, oldest, note);
}

static int64_t end_idle(const ws_follower *self, ws_error *note) {
    char path[PATH_MAX];
    const char *last = last_file(self)->part.path;
    if (self->refusal.message[0]) return *note = self->refusal, WS_FEED_FAILED;
    if (find_next(self, "", self->taken_s + FLUSH_S, path) && strverscmp(path, last) < 0) {
        ws_fail(note, "%s: was written after %s, but its name comes before, so it was NOT searched in full",
                path, last);
        return WS_FEED_FAILED;
    }
    ws_fail(note, "%s: nothing new for %g s, so the recorder has finished or died", self->where,
            self->options.idle_s);
    return WS_FEED_ENDED;
}

static int64_t receive(void *state, char *dst, int64_t room, int64_t oldest, ws_error *note) {
    ws_follower *self = state;
    if (!take_growth(self, oldest, note) ||
        (end_of(last_file(self)) <= self->given && !take_next(self, oldest, note)))
        return WS_FEED_FAILED;
    const int64_t more = end_of(last_file(self)) - self->given;
    if (more > 0) {
        self->given += more, self->grew_s = ws_now_s(), self->refusal.message[0] = '\0';
        return more;
    }
    const double idle_s = self->options.idle_s;
    if (ws_now_s() < self->grew_s + idle_s || written_within(last_file(self)->part.path, idle_s))
        return usleep(POLL_US), 0;
    return end_idle(self, note);
}

static void close_files(void *state) {
    ws_follower *self = state;
    pthread_rwlock_wrlock(&self->lock);
    while (self->files.count)
        close_file(self->files.items[--self->files.count]);
    self->timeline->nspans = self->tracks->nsamp = 0;
    pthread_rwlock_unlock(&self->lock);
}

/* A folder's own name may hold characters that mean something in a pattern. */
static void choose_pattern(ws_follower *self) {
    struct stat status;
    const bool exists = stat(self->where, &status) == 0;
    char *to = self->pattern;
    *to = '\0';
    if (!exists && strpbrk(self->where, "*?[")) strcpy(to, self->where);
    if (!exists || !S_ISDIR(status.st_mode)) return;
    for (const char *from = self->where; *from; *to++ = *from++)
        if (strchr("*?[\\", *from)) *to++ = '\\';
    strcpy(to, to[-1] == '/' ? "*" : "/*");
}

static followed *await_first(ws_follower *self, const ws_run *run, ws_error *err) {
    for (const double since_s = ws_now_s();; usleep(POLL_US)) {
        ws_error passed = {""};
        choose_pattern(self);
        ws_fail(&self->refusal, "%s: has no .fil, .fits, .sf or .dada file", self->where);
        followed *file = self->pattern[0] ? open_next(self, "", &self->reader, &passed)
                                          : open_file(self, self->where, &self->reader, &self->refusal);
        if (file && passed.message[0]) ws_run_warn(run, "%s", passed.message);
        if (file) return file;
        if (ws_run_interrupted(run)) return ws_fail_null(err, "interrupted");
        if (ws_now_s() > since_s + self->options.idle_s)
            return ws_fail_null(err, "%s (after waiting %g s)", self->refusal.message, self->options.idle_s);
        if (!self->listed_s && ws_now_s() > since_s + 1)
            ws_run_warn(run, "%s; waiting for the recorder", self->refusal.message), self->listed_s = since_s;
    }
}

/* The caller's options last only for its call. No format that can be followed has those that are dropped. */
static bool keep_options(ws_follower *self, const ws_open_options *options) {
    ws_open_options *own = &self->options;
    *own = *options;
    own->bit_order = NULL, own->freqs_mhz = NULL, own->nfreqs = 0;
    if (own->coherent_dm) self->coherent_dm = *own->coherent_dm, own->coherent_dm = &self->coherent_dm;
    const char **texts[] = {&own->pol_type, &own->receptors, &own->sideband, &own->pol_order};
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
        if (*texts[i] && !(*texts[i] = self->texts[i] = strdup(*texts[i]))) return false;
    return true;
}

/* The other formats of voltages would be read from end to end each time that they grew. */
static bool start_with(ws_follower *self, followed *file, ws_error *err) {
    if (!file->part.frames || strcmp(self->reader->name, "PSRDADA") == 0)
        return add_file(self, file, false, 0, err);
    ws_fail(err, "%s: is %s, and only PSRDADA voltages can be followed", file->part.path, self->reader->name);
    return close_file(file), false;
}

ws_follower *ws_follow(const char *where, const ws_open_options *options, const ws_run *run, ws_part *first,
                       const ws_reader **reader, ws_timeline *timeline, ws_tracks *tracks, ws_error *err) {
    if (ws_sandboxed()) return ws_fail_null(err, "%s: the sandbox cannot follow files", where);
    ws_follower *self = malloc(sizeof *self);
    if (!self) return ws_fail_memory(err), NULL;
    *self = (ws_follower){
        .first = first, .timeline = timeline, .tracks = tracks, .lock = PTHREAD_RWLOCK_INITIALIZER};
    snprintf(self->where, sizeof self->where, "%s", where);
    followed *file = keep_options(self, options) || ws_fail_memory(err) ? await_first(self, run, err) : NULL;
    self->grew_s = ws_now_s();
    if (file && start_with(self, file, err) &&
        (*reader = ws_part_open(first, last_file(self)->part.path, &self->options, &silent, err)) &&
        (self->pipe =
             ws_pipe_open_feed((ws_feed){self, receive, close_files, true}, self->where, run, err))) {
        ws_pipe_describe(self->pipe, 0, 8, 1, NULL); /* a spectrum counts as a byte */
        tracks->frames = first->frames;
        return self;
    }
    ws_follower_close(self);
    return NULL;
}

void ws_follower_close(ws_follower *self) {
    if (!self) return;
    if (self->pipe) ws_pipe_close(self->pipe);
    close_files(self);
    for (size_t i = 0; i < sizeof self->texts / sizeof *self->texts; i++)
        free(self->texts[i]);
    free(self->files.items);
    free(self);
}

ws_pipe *ws_follower_pipe(const ws_follower *self) {
    return self->pipe;
}

void ws_follower_lock(ws_follower *self) {
    if (self) pthread_rwlock_rdlock(&self->lock);
}

void ws_follower_unlock(ws_follower *self) {
    if (self) pthread_rwlock_unlock(&self->lock);
}
