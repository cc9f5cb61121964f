"""Machine code for a traced program, through LLVM. Only `compiler` needs llvmlite."""
