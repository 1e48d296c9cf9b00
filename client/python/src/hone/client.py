"""The API's calls. They return its messages, whose fields hone.proto describes."""

import os
import re
import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, Self, Unpack

import grpc

from hone import workload
from hone.connection import Farm, Local
from hone.errors import HoneError, InputError
from hone.kernel import EXPORTED_NAME, Kernel
from hone.progress import Bar
from hone.tensors import Tensor, Upload
from hone.v1 import hone_pb2 as api
from hone.v1.hone_pb2_grpc import HoneStub
from hone.workload import LoadOptions, Options, Source, TuneOptions

_ABANDON_SECONDS = 1


class Client:
    """`server` and `token` name a farm, and default to HONE_SERVER and HONE_TOKEN. With no farm,
    it uses the server of the directory `data`, which it starts as the command line does."""

    def __init__(
        self,
        server: str | None = None,
        token: str | None = None,
        *,
        data: str | os.PathLike[str] | None = None,
    ) -> None:
        server = server or (None if data else os.environ.get("HONE_SERVER"))
        self._connection = Farm(server, token) if server else Local(data)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Kernels that it loaded go on working."""
        self._connection.close()

    def tune(
        self, source: Source, *, progress: bool | None = None, **options: Unpack[TuneOptions]
    ) -> api.TuneSummary:
        """Searches until `budget` or `trials` is spent. An interrupt cancels the job."""
        requests = self._tune_requests(source, options, detach=False)
        accepted: list[str] = []
        try:
            return self._follow(
                lambda stub: stub.Tune(requests()), Bar(progress, options.get("trials")), accepted
            )
        except KeyboardInterrupt:
            for job in accepted[:1]:
                self._abandon(job)
            raise

    def submit(self, source: Source, **options: Unpack[TuneOptions]) -> str:
        """Starts a job that goes on by itself, and returns its id."""
        requests = self._tune_requests(source, options, detach=True)
        return self._connection.call(lambda stub: list(stub.Tune(requests())))[0].accepted.job

    def watch(self, job: str, *, progress: bool | None = None) -> api.TuneSummary:
        """Follows a job to its end, and fails as it does."""
        request = api.WatchJobRequest(id=job)
        return self._follow(lambda stub: stub.WatchJob(request), Bar(progress, None), [])

    def jobs(self, limit: int | None = None) -> list[api.Job]:
        """The newest first."""
        request = api.ListJobsRequest(limit=limit)
        return list(self._connection.call(lambda stub: stub.ListJobs(request)).jobs)

    def cancel(self, job: str) -> api.Job:
        return self._connection.call(lambda stub: stub.CancelJob(api.CancelJobRequest(id=job)))

    def load(
        self,
        source: Source,
        *,
        constants: Mapping[str, Tensor] | None = None,
        **options: Unpack[LoadOptions],
    ) -> Kernel:
        """The library that `hone export` would write, ready to call. It never tunes."""
        workload.check_names(options, LoadOptions)
        request = api.ExportRequest(
            name=EXPORTED_NAME, require_tuned=options.get("require_tuned", False)
        )
        self._describe(request.workload, source, options)
        if schedule := options.get("schedule"):
            request.schedule.text = workload.read(schedule)
            request.schedule.file = workload.printable(schedule)
        parts = self._connection.call(lambda stub: list(stub.Export(request)))
        cuda = re.fullmatch(r"cuda:(\d+)", request.workload.device)
        library = (part.library for part in parts)
        return Kernel(
            library, parts[0].summary.source, constants or {}, int(cuda[1]) if cuda else None
        )

    def records(
        self, source: Source | None = None, *, limit: int | None = None, **options: Unpack[Options]
    ) -> list[api.Record]:
        """The newest first. What is not given may be anything."""
        workload.check_names(options, Options)
        request = api.ListRecordsRequest(limit=limit)
        self._describe(request.workload, source, options)
        return list(self._connection.call(lambda stub: stub.ListRecords(request)).records)

    def best(self, source: Source, **options: Unpack[Options]) -> api.Record:
        """The record that `load` would use."""
        workload.check_names(options, Options)
        request = api.GetBestRecordRequest()
        self._describe(request.workload, source, options)
        return self._connection.call(lambda stub: stub.GetBestRecord(request))

    def record(self, id: str) -> api.Record:
        return self._connection.call(lambda stub: stub.GetRecord(api.GetRecordRequest(id=id)))

    def devices(self) -> list[api.DeviceStatus]:
        request = api.ListDevicesRequest()
        return list(self._connection.call(lambda stub: stub.ListDevices(request)).devices)

    def _follow(
        self, start: Callable[[HoneStub], Any], bar: Bar, accepted: list[str]
    ) -> api.TuneSummary:
        def attempt(stub: HoneStub) -> api.TuneSummary:
            stream = start(stub)
            summary = api.TuneSummary()
            try:
                for response in stream:
                    self._connection.answered()
                    if response.HasField("accepted"):
                        accepted.append(response.accepted.job)
                    elif response.HasField("progress"):
                        bar.show(response.progress)
                    else:
                        summary = response.summary
            finally:
                stream.cancel()
            return summary

        summary = None
        try:
            return (summary := self._connection.call(attempt))
        finally:
            bar.close(finished=summary is not None)

    def _abandon(self, job: str) -> None:
        def attempt(stub: HoneStub) -> None:
            with suppress(grpc.RpcError):
                stub.CancelJob(api.CancelJobRequest(id=job), timeout=_ABANDON_SECONDS)

        with suppress(HoneError):
            self._connection.call(attempt)

    def _describe(self, message: api.Workload, source: Source | None, options: Options) -> None:
        """Refuses a model that is larger than a farm takes, which saves sending it."""
        if size := workload.describe(message, source, options):
            server = self._connection.call(lambda stub: stub.GetServer(api.GetServerRequest()))
            if server.HasField("most_model_bytes") and size > server.most_model_bytes:
                raise InputError(
                    f"{message.file} has {size} bytes with its weights, which is past this farm's "
                    f"limit of {server.most_model_bytes:.0f}"
                )

    def _tune_requests(
        self, source: Source, options: TuneOptions, detach: bool
    ) -> Callable[[], Iterator[api.TuneRequest]]:
        """However often they are sent, they start one job."""
        workload.check_names(options, TuneOptions)
        inputs = Upload(options.get("inputs", {}))
        start = api.TuneRequest.Start(
            budget_seconds=options.get("budget"),
            trials=options.get("trials"),
            seed=options.get("seed", 0),
            inputs=inputs.headers,
            detach=detach,
            request_id=secrets.token_hex(16),
        )
        first = api.TuneRequest(start=start)
        self._describe(first.start.workload, source, options)

        def requests() -> Iterator[api.TuneRequest]:
            yield first
            yield from (api.TuneRequest(data=piece) for piece in inputs.pieces())

        return requests
