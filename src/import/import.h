#pragma once

#include "ir/graph.h"
#include "stablehlo/op_list.h"

namespace steppe::import {

// Needs: a verified module. Gives: its main function with calls inlined, about one compute for each op.
ir::Graph import_module(const stablehlo::Module& module, const ir::Needs& needs = {});

}  // namespace steppe::import
