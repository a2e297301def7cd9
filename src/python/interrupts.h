#pragma once

namespace steppe::python {

// Has Ctrl-C end a compilation or a loop on the main thread, and the interpreter's exit end a tuning on any other.
void let_python_interrupt();

}  // namespace steppe::python
