"""What a loaded blob asks of the chip, as plain values that do not depend on where sections are placed."""

import hashlib

from blobkit.formats.tasks.schedule import ActTask, DmaTask


def loaded_state(blob):
    schedule = blob.schedule

    def where(span):
        segment = schedule.segment_at(span)
        offset = span.start - segment.address
        if segment.data is None:
            return segment.name, offset
        return hashlib.sha256(segment.data[offset : offset + len(span)]).hexdigest()

    def operand(one):
        strides = [stride for stride, dim in zip(one.bit_strides, one.shape, strict=True) if dim > 1]
        return where(one.span), one.dtype, one.shape, strides, one.order, one.location, one.is_static

    def work(task):
        if isinstance(task, DmaTask):
            sides = (task.source, *task.destinations) if task.destinations else ()
            return [(where(side.span), side.width, side.loops) for side in sides]
        if isinstance(task, ActTask):
            kernel = task.code and blob.kernel(task.code)
            operands = [list(map(operand, side)) for side in (task.inputs, task.outputs)]
            return task.kind, kernel and (kernel.text, kernel.entry), operands, task.parameters.attributes
        return task.workloads()

    tasks = [(task.queue, task.waits, task.posts, task.armed_below, work(task)) for task in schedule.tasks]
    return {"barriers": schedule.barriers, "tasks": tasks}
