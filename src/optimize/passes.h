// Graph rewrites that know no target.
#pragma once

#include "ir/graph.h"

namespace steppe::optimize {

// Turns a sum with a tensor that is zero but for some updates into those updates, so that the gradient of indexing
// in a loop takes linear time. A -0 elsewhere in the sum stays -0.
ir::Graph add_sparsely(ir::Graph graph);

// Puts the other readers of a tensor before a node that could then update it in place.
ir::Graph order_updates(ir::Graph graph);

// Finds the range of each tensor. Drops the clamps and tests that the ranges decide, and does 64-bit integer arithmetic
// in 32 bits where they allow it.
ir::Graph prove_ranges(ir::Graph graph);

// Leaves out the rounding of small whole numbers to a narrow float, as quantized weights are before they are scaled.
// Needs: producers fused.
ir::Graph drop_exact_roundings(ir::Graph graph);

// Where concatenations share a run of pieces, stores those once, in the longest, and makes the others views of it.
ir::Graph grow_concatenations(ir::Graph graph);

// Where all the slices of one tensor are added to those of another, as the gradients of growing concatenations are,
// adds the whole to that other in place. Needs: concatenations not yet grown.
ir::Graph add_in_place(ir::Graph graph);

// Makes a concatenation that only rotates a tensor, as `roll` writes it, one elementwise op that arithmetic can fuse.
// Along the last dimension it is two masked loads, of which the interior makes one.
ir::Graph index_rotations(ir::Graph graph);

// Computes views, and elementwise ops that are cheap or needed once, inside their readers, unless a contraction's
// store can do it. A value with several readers is stored by the first. Only views and widenings enter a loop, and no
// read moves past an update. Drops dead nodes.
ir::Graph fuse_producers(ir::Graph graph);

// Where the same reduction runs over ever longer parts of a tensor, as a statistic of each channel does over a growing
// concatenation, reduces only the new part. Needs: producers fused.
ir::Graph reduce_once(ir::Graph graph);

// Sums axis by axis where a product's factors do not all vary with all axes. If a float leaves an inner sum, results
// that are not all finite are computed again term by term. Needs: producers fused.
ir::Graph factor_sums(ir::Graph graph);

// Does a sum of gathers one axis at a time, where their indices and weights vary axis by axis. If weights are
// regrouped for that, a choice takes the sum as it stands where they are large. Needs: producers fused.
ir::Graph separate_gathers(ir::Graph graph);

// Tells a sort which ranks are read, if those are few, as for a median. Needs: producers fused.
ir::Graph select_ranks(ir::Graph graph);

// Moves costly arithmetic that varies with few axes into tables over those axes. Needs: producers fused.
ir::Graph tabulate(ir::Graph graph);

// Does neighbouring reductions that read the same large tensor in one pass. Needs: producers fused.
ir::Graph merge_reductions(ir::Graph graph);

// Does the cheap elementwise work that alone reads a reduction's result in the reduction's store.
ir::Graph fuse_consumers(ir::Graph graph);

// Moves computes that give the same in every turn of a loop in front of it. Needs: producers fused.
ir::Graph hoist_invariants(ir::Graph graph);

// Moves the small computes that need no large tensor to the front, so that they part no chain of large ones.
ir::Graph make_tables_first(ir::Graph graph);

// Has the computes that make a piece of a concatenation store it there, if nothing else reads the piece.
ir::Graph forward_stores(ir::Graph graph);

// Turns barriers, which until now are calls that no pass sees into, into copies, which `share_storage` then drops.
// Needs: no more fusing or moving of work.
ir::Graph lower_barriers(ir::Graph graph);

// For a processor whose dot instruction wants one factor signed and one unsigned. Where both are bytes of one kind,
// moves one by 128 to make it the other, and corrects the result by the sums of the second. Needs: producers fused.
ir::Graph offset_bytes(ir::Graph graph);

// Lets a tensor take the memory of one that is no longer needed: a copy that of its source, a loop's next value that of
// its variable, a result that of a donated argument. Drops the copies that this makes idle.
ir::Graph share_storage(ir::Graph graph);

// Ends each axis where the sizes of a call do, and gives each tensor its typical shape. Comes last.
ir::Graph bind_sizes(ir::Graph graph);

}  // namespace steppe::optimize
