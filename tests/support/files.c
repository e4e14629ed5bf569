#include "tests/support/files.h"

#include "tests/support/check.h"

#include <errno.h>
#include <ftw.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

static atdb_path root;
static pid_t root_owner;

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *walk)
{
    (void)info;
    (void)type;
    (void)walk;
    (void)remove(path);
    return 0;
}

static void remove_root(void)
{
    if (getpid() == root_owner)
        nftw(root.text, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

atdb_path test_temp_dir(void)
{
    if (!root_owner) {
        /* Not $TMPDIR, which may be too long for the path of a socket. */
        root = (atdb_path){"/tmp/atdb-test-XXXXXX"};
        require(mkdtemp(root.text));
        root_owner = getpid();
        require(atexit(remove_root) == 0);
    }
    atdb_path folder = test_path(&root, "XXXXXX");
    require(mkdtemp(folder.text));
    return folder;
}

atdb_path test_path(const atdb_path *folder, const char *name)
{
    atdb_error err;
    atdb_path path;
    assert_ok(atdb_path_format(&path, &err, "%s/%s", folder->text, name));
    return path;
}

atdb_path test_built(const char *relative)
{
    atdb_error err;
    atdb_path path;
    assert_ok(atdb_installed_path(relative, &path, &err));
    return path;
}

void test_write_file(const char *path, const void *data, size_t size)
{
    FILE *file = fopen(path, "we");
    if (!file || fwrite(data, 1, size, file) != size || fclose(file) != 0)
        test_fail("writing %s: %s", path, strerror(errno));
}

void test_write_text(const char *path, const char *text)
{
    test_write_file(path, text, strlen(text));
}

char *test_read_file(const char *path, size_t *size)
{
    FILE *file = fopen(path, "re");
    if (!file)
        test_fail("reading %s: %s", path, strerror(errno));
    char *content = NULL;
    size_t length = 0;
    FILE *copy = open_memstream(&content, &length);
    require(copy);
    char chunk[16384];
    for (size_t got; (got = fread(chunk, 1, sizeof chunk, file)) > 0;)
        require(fwrite(chunk, 1, got, copy) == got);
    require(fclose(file) == 0 && fclose(copy) == 0);
    if (size)
        *size = length;
    return content;
}

bool test_mount_small_disk(const char *folder)
{
    return unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
           mkdir(folder, 0700) == 0 && mount("tmpfs", folder, "tmpfs", 0, "size=2m") == 0;
}

void test_fill_disk(const char *folder)
{
    static const char block[4096] = {1};
    atdb_path path;
    require(atdb_path_format(&path, NULL, "%s/filler", folder) == ATDB_OK);
    FILE *file = fopen(path.text, "w");
    require(file);
    while (fwrite(block, sizeof block, 1, file) == 1)
        continue;
    fclose(file);
}
