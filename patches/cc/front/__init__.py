"""From C to the SSA form, by way of clang's LLVM text."""
