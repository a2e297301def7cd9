#include "cli/cli.h"

int main(int argc, char** argv) { return steppe::cli::run_command_line({argv + 1, argv + argc}); }
