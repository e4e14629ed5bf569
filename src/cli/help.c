/* --help, written from the tables of commands, options and fields. The man pages and bash's
 * completion are made from it in turn: see .make/package. */
#include "cli/environment.h"

#include <string.h>

static void print_flag(const char *name, const char *value, const char *help)
{
    char usage[64];
    snprintf(usage, sizeof usage, "--%s%s%s", name, value ? " " : "", value ? value : "");
    for (char *underscore; (underscore = strchr(usage, '_'));)
        *underscore = '-';
    printf("  %-20s  %s\n", usage, help);
}

static void print_options(const char *title, uint64_t options)
{
    if (options)
        printf("\n%s:\n", title);
    for (size_t id = 0; id < ATDB_OPTIONS; id++)
        if (options >> id & 1)
            print_flag(atdb_options[id].name, atdb_options[id].value, atdb_options[id].help);
}

/* There are many, so only the command that is about them lists them all. */
static void print_fields(bool all)
{
    puts("\nOne problem by flags:");
    for (size_t i = 0; i < atdb_field_count; i++) {
        const atdb_field *field = &atdb_fields[i];
        const char *value = field->gemm.type == ATDB_FIELD_TRANSPOSE ? "N|T"
                            : atdb_field_is_switch(field)            ? NULL
                                                                     : "X";
        if (all || field->need != ATDB_OPTIONAL)
            print_flag(field->name, value, field->help);
    }
    if (!all)
        puts("  and more: see `atdb problems --help`");
}

static void print_variables(const atdb_command *command)
{
    puts("\nEnvironment:\n"
         "  A flag that is not given is taken from its variable; 1 or 0 for one without a value.\n"
         "  That of a global flag is named as ATDB_TOKEN_FILE is for --token-file.");
    if (!command)
        puts(
            "  That of a command's flag is named as ATDB_TUNE_EFFORT is for `atdb tune --effort`.");
    const char *own = command && atdb_takes_problem(command) ? "dtype" : NULL;
    for (size_t id = 0; command && !own && id < ATDB_OPTIONS; id++)
        if (command->options >> id & 1)
            own = atdb_options[id].name;
    if (own)
        printf("  That of this command's is named as %s is for --%s.\n",
               atdb_variable_of("atdb", command->name, own).name, own);
}

static void print_overview(void)
{
    puts("Usage: atdb [FLAGS] COMMAND [FLAGS]\n\n"
         "Tunes GPU matrix products and convolutions through autotuned, and looks them up.\n\n"
         "Commands:");
    for (const atdb_command *const *command = atdb_commands; *command; command++)
        printf("  %-10s%s\n", (*command)->name, (*command)->summary);
    print_options("Global flags", ATDB_GLOBAL_OPTIONS);
    print_variables(NULL);
    puts("\nExit status:\n  0 done, 1 failed, 2 wrong usage.\n\n"
         "Examples:\n"
         "  atdb run -- python train.py\n"
         "  atdb tune shapes.csv\n"
         "  atdb lookup --help");
}

void atdb_cli_help(const atdb_command *command)
{
    static const char *const operands[] = {[ATDB_NO_OPERAND] = "",
                                           [ATDB_ONE_FILE] = " FILE",
                                           [ATDB_JOB] = " -- COMMAND...",
                                           [ATDB_PROBLEMS] = " FILE|PROBLEM-FLAGS"};
    if (!command) {
        print_overview();
        return;
    }
    printf("Usage: atdb %s [FLAGS]%s\n\n%s", command->name,
           command->words ? command->words : operands[command->operands], command->details);
    print_options("Flags", command->options);
    if (atdb_takes_problem(command))
        print_fields(command == &atdb_command_problems);
    print_options("Global flags", ATDB_GLOBAL_OPTIONS);
    print_variables(command);
    printf("\nExamples:\n%s", command->examples);
}
