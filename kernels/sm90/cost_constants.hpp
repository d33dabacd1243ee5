// The cost model's constants, which thinmm-fit-cost rewrites; docs/tuning.md gives the method. They describe an SM, so
// they carry over to other Hopper cards, whose SM count, clusters and bandwidth come from the card.
#pragma once

namespace thinmm::sm90 {

struct CostConstants {
  double dram_efficiency = 0.9317;
  double sm_bytes_per_ns = 220.6;              // into one SM
  double async_bytes_per_ns = 143.3;           // the same by cp.async
  double l2_bytes_per_ns = 1.875e+04;          // into all of them, where neighbours' requests for one line are merged
  double cluster_l2_bytes_per_ns = 1.411e+04;  // and where neighbours share out K instead
  double load_ns = 854.7;
  double sent_bytes_per_ns = 173.9;
  double stored_bytes_per_ns = 11.31;
  double staged_bytes_per_ns = 6130;

  double stream_start_ns = 2445;
  double packed_start_ns = 2017;
  double plain_start_ns = 2298;
  double cluster_ns = 439.1;
  double peer_ns = 111.9;
  double wave_ns = 2119;

  // Of an SM's issue slots, for one warp's stage in the stream kernel.
  double stream_stage_ns = 2.612;
  double stream_tile_ns = 23.79;
  double stream_token_ns = 0.4891;
  double warps_to_fill_sm = 4.114;

  // For one warpgroup's stage.
  double tensor_ns = 0.01552;  // for each column and unit of width
  double packed_serial_ns = 337;
  double packed_decode_ns = 107;
  double hidden_serial_ns = 434.1;  // where decoding overlaps wgmma
  double hidden_decode_ns = 3.111;
  double plain_serial_ns = 60.12;
  double plain_operand_ns = 37.04;

  double wide_start_ns = 2443;
  double wide_tensor_ns = 0.01422;
  double wide_lone_gap_ns = 77.09;  // these two for a CTA with one warpgroup
  double wide_lone_serial_ns = 349.8;
  double wide_decode_of_two_ns = 168.3;
  double wide_decode_of_three_ns = 148.9;
  double wide_exposed_share = 0.466;  // of the tensor cores' time, which decoding does not overlap
  double wide_l2_bytes_per_ns = 2.007e+04;
  double wide_job_ns = 275.2;
  double wide_stored_bytes_per_ns = 17.16;
  double wide_sent_bytes_per_ns = 20.65;
  double wide_cluster_ns = 1164;
  double wide_crowding = 0.2714;  // how much slower the SMs run when all are busy, as the card's power is limited

  // cuBLASLt's heuristic.
  double library_start_ns = 5236;
  double library_sm_flops_per_ns = 6182;
  double library_sharpness = 2.649;  // of its soft maximum
};

}  // namespace thinmm::sm90
