// The cost model's constants, which thinmm-fit-cost rewrites; docs/tuning.md gives the method. They describe an SM, so
// they carry over to other Hopper cards, whose SM count, clusters and bandwidth come from the card.
#pragma once

namespace thinmm::sm90 {

struct CostConstants {
  double dram_efficiency = 0.9313;
  double sm_bytes_per_ns = 231.9;              // into one SM
  double async_bytes_per_ns = 141.8;           // the same by cp.async
  double l2_bytes_per_ns = 1.874e+04;          // into all of them, where neighbours' requests for one line are merged
  double cluster_l2_bytes_per_ns = 1.427e+04;  // and where neighbours share out K instead
  double load_ns = 755.3;
  double sent_bytes_per_ns = 106.7;
  double stored_bytes_per_ns = 10.68;
  double staged_bytes_per_ns = 2280;

  double stream_start_ns = 2492;
  double packed_start_ns = 2236;
  double plain_start_ns = 2475;
  double cluster_ns = 479.3;
  double peer_ns = 65.56;
  double wave_ns = 2131;

  // Of an SM's issue slots, for one warp's stage in the stream kernel.
  double stream_stage_ns = 2.555;
  double stream_tile_ns = 23.56;
  double stream_token_ns = 0.5006;
  double warps_to_fill_sm = 4.907;

  // For one warpgroup's stage.
  double tensor_ns = 0.01551;  // for each column and unit of width
  double packed_serial_ns = 340.3;
  double packed_decode_ns = 104.1;
  double hidden_serial_ns = 423.7;  // where decoding overlaps wgmma
  double hidden_decode_ns = 10.06;
  double plain_serial_ns = 63.54;
  double plain_operand_ns = 36.03;

  double wide_start_ns = 2179;
  double wide_tensor_ns = 0.01236;
  double wide_decode_ns = 61.1;
  double wide_serial_ns = 298.8;
  double wide_serial_share = 0.3625;  // of its own time on the tensor cores, for which a warpgroup does nothing else
  double wide_l2_bytes_per_ns = 1.778e+04;
  double wide_job_ns = 2185;
  double wide_stored_bytes_per_ns = 19.45;
  double wide_sent_bytes_per_ns = 27.9;
  double wide_cluster_ns = 2485;
  double wide_crowding = 0.3165;  // how much slower the SMs run when all are busy, as the card's power is limited

  // cuBLASLt's heuristic.
  double library_start_ns = 5711;
  double library_sm_flops_per_ns = 5915;
};

}  // namespace thinmm::sm90
