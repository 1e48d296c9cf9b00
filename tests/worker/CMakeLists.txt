include(bitcode.cmake)

hone_test(worker_test hone_language hone_runner hone_worker)
add_dependencies(worker_test hone-worker)
foreach(fault None Slow WritesNothing WritesHalf WritesPastTheEnd WritesBeforeTheStart
              ReadsPastTheEnd WritesItsInput AddsToItsOutput ReadsScratch WrongLater Crashes Hangs
              Unlinkable Unloadable Greedy OpensAFile MakesASocket StartsAProgram FailsACheck)
  hone_test_bitcode(worker_test ${fault} fixtures/add.cc -DFAULT=k${fault} -DCOUNT=1001)
endforeach()
hone_test_bitcode(worker_test Long fixtures/add.cc -DFAULT=kNone -DCOUNT=2000000)
hone_test_bitcode(worker_test Arm fixtures/add.cc -DFAULT=kNone -DCOUNT=1001
                  --target=aarch64-linux-gnu)

add_subdirectory(gpu)
