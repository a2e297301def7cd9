#pragma once

namespace steppe::python {

// Has Ctrl-C end a tuning on the main thread, and the interpreter's exit end one on any other.
void let_python_interrupt_tuning();

}  // namespace steppe::python
